"""No single event moves a clock, a maturity or an alert."""

import json
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from monitor import Monitor
from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.events.batch import Text
from monitor.events.messages import Messages
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.inputs.decoder import Decoder
from monitor.outputs.report import report
from monitor.time import SECOND, format_time
from tests.support.streams import NOW, START, report_of

DAY = 86400
SETTINGS = {"windows": ["1h", "24h", "7d"], "cost": {"false_negative": {"per_amount": 1}}}


@cache
def stream(late):
    """Six weeks, in the order in which truths became known. Recall falls in the fifth."""
    rng = np.random.default_rng(0)
    time = START + rng.uniform(0, 42 * DAY, 25_000)
    fraud = rng.random(len(time)) < 0.15
    recall = np.where(time < START + 29 * DAY, 0.8, 0.4)
    flagged = rng.random(len(time)) < np.where(fraud, recall, 0.02)
    known = time + late * (fraud & ~flagged) * rng.uniform(0, 3 * DAY, len(time))
    columns = {"timestamp": time, "model": ["gbm"] * len(time), "label": fraud}
    columns |= {"score": rng.uniform(0, 0.4, len(time)) + flagged / 2}
    table = pa.table(columns | {"amount": rng.lognormal(4, 1, len(time))})
    return table.take(np.argsort(known)[: np.count_nonzero(known < START + 42 * DAY)])


def on_topic(table):
    pipeline = Pipeline(make_config(SETTINGS))
    for start in range(0, len(table), 5000):
        rows = table.slice(start, 5000)
        batch = table_to_batch(rows, pipeline.config, NOW, partition="p/0", first_offset=start)
        pipeline.add(batch, "topic")
        pipeline.advance(NOW, {"p/0": Position(start + len(rows))})
    return report(pipeline.snapshot())


@cache
def undisturbed(source):
    return read(source, stream(source == "late topic"))


def read(source, table):
    return report_of(table, **SETTINGS) if source == "file" else on_topic(table)


def assert_as_it_was(result, expected, *also_right):
    def ends(own):
        model = own["models"]["gbm"]
        bases = (model.get(basis, {}) for basis in ("windows", "current"))
        return [{name: window["end"] for name, window in basis.items()} for basis in bases]

    def by_name(own):
        return sorted(own["alerts"], key=lambda episode: episode["alert"])

    def episodes(own):
        return [(each["model"], each["alert"], each["resolution"]) for each in by_name(own)]

    def openings(own):
        return [np.datetime64(each["opened"][:19]).astype(int) for each in by_name(own)]

    assert (result["clock"], ends(result)) == (expected["clock"], ends(expected))
    assert result["maturity_seconds"] == expected["maturity_seconds"]
    assert episodes(result) == episodes(expected)
    shifts = np.subtract([openings(own) for own in (expected, *also_right)], openings(result))
    assert np.abs(shifts).min(axis=0).max() <= 3600


WILD = {
    "far ahead": lambda rng: {"timestamp": START + rng.uniform(44, 150) * DAY},
    "hours ahead": lambda rng: {"timestamp": START + 42 * DAY + rng.uniform(4, 20) * 3600},
    "weeks behind": lambda rng: {"timestamp": START - rng.uniform(2, 60) * DAY},
    "decades behind": lambda rng: {"timestamp": rng.uniform(4e8, 1e9)},
    "name": lambda rng: {"model": f"request-{rng.integers(10**9)}"},
    "name and time": lambda rng: {"model": "junk", "timestamp": START + 140 * DAY},
    "amount": lambda rng: {"amount": 10 ** rng.uniform(7, 30), "label": True, "score": 0.1},
}


@pytest.mark.parametrize("source", ["file", "topic", "late topic"])
@pytest.mark.parametrize("kind", WILD)
def test_one_wild_event_leaves_ends_maturity_and_alerts_as_they_were(kind, source):
    rng = np.random.default_rng([list(WILD).index(kind), len(source)])
    table, expected = stream(source == "late topic"), undisturbed(source)
    assert "recall_drop" in [episode["alert"] for episode in expected["alerts"]]
    assert (expected["maturity_seconds"] is None) == (source != "late topic")
    place = 0 if source == "topic" else int(rng.integers(len(table)))
    row = table.slice(place, 1).to_pylist()[0]

    def with_added(event):
        added = pa.Table.from_pylist([row | event], table.schema)
        return read(source, pa.concat_tables([table[:place], added, table[place:]]))

    result = with_added(wild := WILD[kind](rng))
    # One more miss may tip an alert a little sooner or later, whatever its amount.
    ordinary = [with_added(wild | {"amount": row["amount"]})] if kind == "amount" else []
    assert result["events"]["accepted"] == len(table) + 1
    assert_as_it_was(result, expected, *ordinary)


def test_messages_that_take_their_records_time_move_no_clock_however_many():
    config, rows = make_config(SETTINGS), stream(False).to_pylist()
    for place in range(len(rows) - 500, 0, -1000):
        rows.insert(place, rows[place] | {"timestamp": None})
    messages = Messages(
        value=pa.array([json.dumps(row).encode() for row in rows], pa.large_binary()),
        partition=Text.repeat("predictions/0", len(rows)),
        offset=np.arange(len(rows)),
        time=NOW - np.arange(len(rows))[::-1],
    )
    pipeline = Pipeline(config)
    pipeline.add(Decoder(config).decode(messages, NOW), "topic")
    pipeline.advance(NOW, {"predictions/0": Position(len(rows))})
    result, expected = report(pipeline.snapshot()), undisturbed("topic")
    assert_as_it_was(result, expected)
    ours, theirs = (own["models"]["gbm"]["windows"] for own in (result, expected))
    assert (ours["7d"]["events"], ours["all"]["events"]) == (theirs["7d"]["events"], len(rows))


def clock_after(times):
    monitor = Monitor()
    for time in times:
        monitor.update(score=0.1, label=0, timestamp=time)
        clock = monitor.report()["clock"] if time in times[-6:] else None
    return clock


@pytest.mark.parametrize("seed", range(5))
def test_a_sparse_stream_moves_the_clock_with_each_event(seed):
    times = (START + np.random.default_rng(seed).exponential(3 * DAY, 30).cumsum()).round().tolist()
    assert clock_after(times) == format_time(int(times[-1]) * SECOND)


def test_a_real_jump_moves_the_clock_with_its_fifth_event():
    dense, resumed = [START + n for n in range(50)], [START + 30 * DAY + n for n in range(5)]
    assert clock_after(dense + resumed[:4]) == format_time(int(dense[-1]) * SECOND)
    assert clock_after(dense + resumed) == format_time(int(resumed[-1]) * SECOND)


def test_one_message_is_one_stray_however_many_events_it_makes():
    models = {name: {"shadow": True, "fields": {"score": "other"}} for name in "abcde"}
    times = [*(START + np.arange(50)), START + 30 * DAY]
    columns = {"timestamp": times, "label": [0] * 51, "other": [0.1] * 51}
    for own, settings in (
        ({"score": [[0.1] * 9] * 51}, {"fields": {"score": "score[*]"}}),
        ({"score": [0.1] * 51}, {"models": models}),
    ):
        assert report_of(columns | own, **settings)["clock"] == format_time(int(times[49]) * SECOND)


def test_a_huge_amount_that_is_reversed_leaves_no_trace():
    monitor = Monitor(
        labels={"unlabelled": "unknown"}, maturity="1h", cost={"false_negative": {"per_amount": 1}}
    )
    ids, amounts = list(range(100)), [2**63 - 1] + [100] * 99
    monitor.update_many(id=ids, score=[0.1] * 100, amount=amounts, timestamp=START)
    monitor.update_many(id=range(100, 110), score=[0.1] * 10, amount=1, timestamp=START + 9 * DAY)
    for label, rows, day in (1, ids, 1), (0, [0], 9):
        monitor.update_labels(id=rows, label=[label] * len(rows), timestamp=START + day * DAY)
        monitor.report()
    monitor.update_labels(id=range(100, 110), label=[0] * 10, timestamp=START + 9 * DAY)
    window = monitor.window()
    assert (window["cost"], window["best_cost"], window["fn"]) == (9900, 10, 99)
    assert window["cost_per_event_interval"][1] < 200
