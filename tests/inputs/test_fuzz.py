"""Damaged messages, against a plain reading of each with `json.loads`."""

import json
import random
import re
from contextlib import suppress

import pytest

from tests.support.decoded import decode, records, rejected

SETTINGS = {"fields": {"score": "out.p"}, "segments": ["country"]}
SCRAPS = [bytes([byte]) for byte in b'{}[]",:\\ \n\t\x00\xff\xc3-.e019'] + [
    *(b"null", b"NaN", b"true", b"\\u", b"\\ud83d", b"\\ude00", b"\\n", b"\xef\xbb\xbf")
]


def message(rng):
    event = {
        "out": {"p": rng.choice([rng.random(), str(rng.random()), 1e-9, 1, None]), "x": [1, {}]},
        "label": rng.choice([0, 1, True, "no", None]),
        "country": rng.choice(["DE", "NA", "Zürich", 'a"b', "😀", 17, None]),
        "note": rng.choice(["}{", "\\", float("nan")]),
    }
    text = json.dumps(event, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
    data = bytearray(text.encode())
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        place = rng.randrange(len(data))
        data[place : place + rng.choice([0, 1, 1, 5])] = rng.choice([b"", *SCRAPS])
    return bytes(data)


def scalar(value):
    """Raises unless the value is Unicode text, a number, a boolean or null."""
    text = {True: "true", False: "false", None: ""}.get(value, value)
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text.encode().decode().strip())


def plainly(data):
    """(score, truth, country), or None for a message that is to be rejected."""
    try:
        text = data.decode("utf-8-sig", "surrogateescape")
        event = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
        score = float(scalar(event["out"]["p"]))
        meanings = {"1": 1, "true": 1, "0": 0, "no": 0, "": 2, "null": 2, "nan": 2}
        truth = meanings[scalar(event["label"]).lower()]
    except (ValueError, KeyError, TypeError):
        return None
    country = ""
    with suppress(ValueError, TypeError):
        country = scalar(event.get("country"))
    country = "(none)" if country in ("", "null", "NaN") else country
    return (score, truth, country) if 0 <= score <= 1 else None


@pytest.mark.parametrize("seed", range(3))
def test_each_message_is_read_as_json_loads_reads_it(seed):
    rng = random.Random(seed)
    messages = [message(rng) for _ in range(4000)]
    expected = {row: event for row, data in enumerate(messages) if (event := plainly(data))}
    assert 500 < len(expected) < 3000
    batch = decode(messages, **SETTINGS)
    events = {e["offset"]: (e["score"], e["truth"], e["country"]) for e in records(batch.binary)}
    assert events == expected
    reasons = rejected(batch)
    assert reasons.keys() == set(range(len(messages))) - expected.keys()
    for row in rng.sample(sorted(reasons), 100):
        assert rejected(decode([messages[row]], **SETTINGS)) == {0: reasons[row]}


def test_messages_that_are_whole_only_together_are_rejected():
    """Two halves and a double are as many objects as messages."""
    whole = b'{"out":{"p":0.5},"x":[{},{"y":"}{"}],"label":1,"country":{}}'
    halves = [(whole[:cut], whole[cut:]) for cut in range(1, len(whole))]
    ends = (b"", b"\n", b"\r\n")
    chunks = [[a + end, b + end, whole * 2, whole] for a, b in halves for end in ends]
    batch = decode([message for chunk in chunks for message in chunk], **SETTINGS)
    assert batch.binary.offset.tolist() == [*range(3, 4 * len(chunks), 4)]
    assert set(rejected(batch).values()) == {"invalid_json"}
