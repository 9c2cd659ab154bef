import random
import struct
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.columns import Columns, interleave
from monitor.events.names import match_names
from monitor.events.rows import Origin, table_to_batch, to_batch
from monitor.events.timestamps import times
from monitor.events.values import ids, numbers
from monitor.time import UNDATED, from_datetime
from tests.support.decoded import NOW, plain, rejected

MOMENT = datetime(2025, 3, 2, 4, 30, tzinfo=UTC)
SECONDS = int(MOMENT.timestamp())


def read(columns, **settings):
    return table_to_batch(pa.table(columns), Config(**settings), NOW)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0.29, None]),
        pa.array([0.29, None], pa.float32()),
        pa.array([Decimal("0.290"), None]),
        pa.array(["0.29", ""]),
        pa.array([".29", "NA"], pa.string_view()),
        pa.array([b"29e-2", None]),
        pa.array([0.29, None], pa.float32()).dictionary_encode(),
        pa.array([1.0, 0.29, None])[1:],
        pa.chunked_array([["0.29"], [None]], pa.large_string()),
    ],
    ids=lambda column: str(column.type),
)
def test_a_score_of_any_type_is_on_its_threshold(column):
    batch = read({"score": column, "label": [1, 1]}, threshold=0.29)
    assert (plain(batch.binary.score), plain(batch.binary.flagged)) == ([0.29], [True])
    assert rejected(batch) == {1: "missing_value"}


@pytest.mark.parametrize("dirt", [[], ["junk"]])
def test_numbers_are_the_doubles_that_float_gives(dirt):
    rng = random.Random(1)
    doubles = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(3000)]
    texts = [repr(x) for x in doubles if x == x] + [f"{rng.random():.30f}" for _ in range(3000)]
    texts += ["+1", "1.", ".5", "5e-324", "1e999", "1e-999", "9007199254740993", "-Infinity"]
    values = numbers(pa.array(texts + dirt)).values
    assert values[: len(texts)].tolist() == [float(text) for text in texts]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([True, False, None]),
        pa.array([1, 0, None], pa.uint8()),
        pa.array([1, 0, np.nan]),
        pa.array(np.array([1, 0, np.nan], np.float16)),
        pa.array([Decimal("1.00"), Decimal(0), None]),
        pa.array([" True", "NO", "null"]).dictionary_encode(),
    ],
    ids=lambda column: str(column.type),
)
def test_labels_of_any_type(column):
    assert plain(read({"score": [0.5] * 3, "label": column}).binary.truth) == [1, 0, 2]


@pytest.mark.parametrize(
    "value",
    [
        *(SECONDS * unit for unit in (1, 1.0, 10**3, 10**6, 10**9)),
        *(str(SECONDS * unit) for unit in (1, 1.0, 10**9)),
        Decimal(SECONDS),
        MOMENT,
        MOMENT.replace(tzinfo=None),
        pa.scalar(MOMENT, pa.timestamp("ns", "America/New_York")),
        pa.scalar(MOMENT, pa.timestamp("s")),
        "2025-03-01T23:30:00-05:00",
        "2025-03-02T04:30:00.000000000Z",
        "2025-03-02t04:30:00z",
        "2025-03-02 04:30",
        "2025-03-02 06:30:00+02",
        "2025-03-02 04:30:00 UTC",
        "2025-03-02 05:30:00 +0100",
        "2025-03-02T05:30+01:00[Europe/Berlin]",
        "20250302T043000Z",
    ],
    ids=repr,
)
def test_spellings_of_one_moment(value):
    parsed = times(pa.array([value]))
    assert (parsed.values.tolist(), parsed.bad.tolist()) == ([from_datetime(MOMENT)], [False])


def test_dates_and_mixed_spellings():
    leap_day = from_datetime(datetime(2024, 2, 29))
    assert times(pa.array([date(2024, 2, 29)])).values.tolist() == [leap_day]
    texts = ["2024-02-29", "2024-02-29T01:00+01:00", str(leap_day), "2025-02-29", "", None]
    parsed = times(pa.array(texts))
    assert parsed.values[:3].tolist() == [leap_day] * 3
    assert (plain(parsed.bad), plain(parsed.empty)) == ([0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    "value", [20260301, 46082.5, -1, float("inf"), "0001-01-01T00:00:00Z", "03/04/2026", True]
)
def test_what_only_looks_like_a_time_is_bad(value):
    assert times(pa.array([value])).bad.tolist() == [True]


def test_a_table_has_timestamps_in_every_row_or_in_none():
    columns = {"score": [0.5, 0.5], "label": [1, 1]}
    assert plain(read(columns).binary.time) == [UNDATED] * 2
    assert rejected(read(columns | {"timestamp": [MOMENT, None]})) == {1: "missing_value"}


def test_ids_are_text():
    one = uuid.UUID(int=1)
    assert plain(ids(pa.array([one.bytes, None], pa.uuid()))[0]) == [str(one), None]
    assert plain(ids(pa.array(["007", " 17.0", "1.50"]))[0]) == ["007", "17", "1.50"]
    text, bad, _ = ids(pa.array([12345678901234.0, 2.0**60, np.nan]))
    assert (plain(text), plain(bad)) == (["12345678901234", None, None], [False, True, False])


def test_nested_records_and_awkward_types():
    columns = {
        "out": [{"p": 0.1, "who": {"shop": 12345678901.0}}, None, {"p": 0.3, "who": None}],
        "label": pa.nulls(3),
        "amount": [None, None, [1.0]],
    }
    batch = read(columns, fields={"score": "out.p"}, segments=["out.who.shop"])
    assert plain(batch.binary.segments["out.who.shop"]) == ["12345678901", "(none)"]
    assert rejected(batch) == {1: "missing_value"}
    assert batch.bad_values == {"amount": 1}


@pytest.mark.parametrize(
    ("names", "settings", "fix"),
    [
        (["p_fraud", "label"], {}, "fields.score=p_fraud"),
        (["score", "Class"], {}, "fields.label=Class"),
        (["prediction", "y"], {}, "fields.actual=NAME"),
        (["score", "label"], {"task": "regression"}, "fields.prediction=NAME"),
        (["score", "label", "wt"], {"fields": {"weight": "wgt"}}, "fields.weight=wt"),
        (["score", "label", "a", "contry"], {"segments": "a,country"}, "segments=a,contry"),
        (["score", "label"], {"cost": {"true_positive": {"per_amount": 1}}}, "fields.amount=NAME"),
        (
            ["p_fraud", "prediction", "actual"],
            {"fields": {"score": "p_frod"}},
            "fields.score=p_fraud",
        ),
        (
            ["p_fraud", "prediction", "label"],
            {"fields": {"score": "p_frod"}},
            "fields.score=p_fraud",
        ),
        (
            ["score", "label", "price"],
            {"fields": {"prediction": "prize"}},
            "fields.prediction=price",
        ),
        (["prediction", "actual", "euros"], {"fields": {"amount": "euro"}}, "fields.amount=euros"),
        (["score", "txn_id"], {"labels": {"unlabelled": "unknown"}}, "fields.id=txn_id"),
    ],
)
def test_a_missing_column_is_an_error_with_its_fix(names, settings, fix):
    with pytest.raises(InputError) as error:
        read({name: [1] for name in names}, **settings)
    assert f"Fields found: {', '.join(names)}." in str(error.value)
    assert f"--set {fix}." in str(error.value)


def test_parts_with_different_schemas_keep_their_order():
    names = {"score": "score", "label": "label"}
    tables = [
        ([0, 3], {"score": pa.array([0.1, 0.4], pa.float32()), "label": [True, None]}),
        ([2], {"score": [0.3], "fraud": [0]}),
        ([1], {"score": ["0.2"], "label": [0]}),
    ]
    parts = [
        (np.array(rows), Columns.from_table(pa.table(t), match_names(names, [*t])))
        for rows, t in tables
    ]
    origin = Origin.table("topic/0", np.arange(4))
    batch = to_batch(interleave(parts), origin, Config(), NOW)
    assert (plain(batch.binary.score), plain(batch.binary.truth)) == ([0.1, 0.2, 0.4], [1, 0, 2])
    assert rejected(batch) == {2: "missing_field"}
    assert "score, fraud" in batch.rejects[0].hint
