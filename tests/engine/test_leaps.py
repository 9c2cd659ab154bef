"""A bulk of rows with old or wrong times moves no clock and no maturity for good."""

import numpy as np
import pyarrow as pa
import pytest

from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.service.stored import open_pipeline
from monitor.time import SECOND
from tests.engine.test_strays import DAY, assert_as_it_was, on_topic, stream, undisturbed
from tests.support.streams import NOW, START

STAMPED_ANEW = START + 140 * DAY + np.arange(100) / 10


def with_bulk(table, place, times):
    bulk = table[: len(times)].set_column(0, "timestamp", pa.array(times))
    return pa.concat_tables([table[:place], bulk, table[place:]])


def outcome(result):
    """Without when alerts opened: the added events are evidence too."""
    windows = result["models"]["gbm"]["windows"]
    alerts = {(own["alert"], own["resolution"]) for own in result["alerts"]}
    return result["clock"], result["maturity_seconds"], windows["24h"]["recall"], alerts


def test_a_leap_within_a_batch_is_as_if_it_had_not_been():
    result = on_topic(with_bulk(stream(True), 7000, STAMPED_ANEW))
    assert_as_it_was(result, undisturbed("late topic"))


def test_alerts_go_on_when_the_clock_has_leapt_and_come_back():
    result = on_topic(with_bulk(stream(False), 9900, STAMPED_ANEW))
    assert outcome(result) == outcome(undisturbed("topic"))


@pytest.mark.parametrize("source", ["topic", "late topic"])
def test_old_events_that_are_sent_again_are_no_late_labels(source):
    table = stream(source == "late topic")
    ancient = with_bulk(table, len(table), START - 900 * DAY + np.arange(200) * 60.0)
    assert outcome(on_topic(pa.concat_tables([ancient, table[:4000]]))) == outcome(
        undisturbed(source)
    )


def clock_after(*batches):
    """In days."""
    pipeline, offset = Pipeline(make_config({})), 0
    for days in batches:
        table = pa.table({"timestamp": START + days * DAY, "score": 0 * days, "label": days < 0})
        batch = table_to_batch(table, pipeline.config, NOW, partition="p/0", first_offset=offset)
        pipeline.add(batch, "topic")
        offset += len(days)
    return round((pipeline.clock / SECOND - START) / DAY, 3)


def days(first, last, events=500):
    return np.linspace(first, last, events)


@pytest.mark.parametrize(
    ("batches", "clock"),
    [
        pytest.param([days(0, 5), days(9, 9.1, 30)], 9.1, id="a real jump"),
        pytest.param([days(0, 5), days(9, 9.1, 30), days(0, 5)], 9.1, id="then a resend"),
        pytest.param([np.r_[days(0, 5), days(9, 9.1, 30), days(4, 5)]], 9.1, id="in one batch"),
        pytest.param([days(0, 1), days(9, 12, 2000), days(1, 2)], 12, id="then the gap is filled"),
        pytest.param([days(50, 55), days(0, 9, 5000), days(9, 20, 5000)], 55, id="history"),
        pytest.param([days(90, 90, 6), days(0, 1), days(1, 2)], 2, id="a false start"),
        pytest.param([days(0, 5), days(20, 90, 60), days(5, 6)], 6, id="scattered"),
        pytest.param([days(0, 5), days(90, 90, 9), *days(5, 5.1, 25)[:, None]], 5.1, id="slowly"),
        pytest.param([np.where(np.arange(500) % 9 == 3, 90, days(0, 5))], 5, id="all along"),
    ],
)
def test_only_a_stream_that_goes_on_from_before_a_leap_takes_it_back(batches, clock):
    assert clock_after(*batches) == clock


def test_labels_that_are_stamped_anew_make_nothing_mature_for_good(tmp_path):
    labels = {"topics": ["l"], "all_fraud": True, "unlabelled": "legit", "flagged": "allowed"}
    config = make_config({"maturity": "5d", "labels": labels, "kafka": {"topics": ["p"]}})
    ids, time = np.arange(3000), START + days(0, 30, 3000) * DAY
    steps = [
        ("p/0", {"id": ids, "timestamp": time, "score": ids % 3 / 2.5}),
        ("l/0", {"id": ids[:1000:10], "timestamp": time[:1000:10] + DAY}),
        ("l/0", {"id": ids[:200:10], "timestamp": STAMPED_ANEW[:20]}),
        ("l/0", {"id": ids[1000:1500:10], "timestamp": time[1000:1500:10] + DAY}),
    ]
    positions, complete_until = {"p/0": Position(0), "l/0": Position(0)}, []
    for name, columns in steps:
        with open_pipeline(config, tmp_path) as stored:
            offset, table = positions[name].next_offset, pa.table(columns)
            how = {"partition": name, "first_offset": offset, "labels": name == "l/0"}
            stored.pipeline.add(table_to_batch(table, config, NOW, **how), "topic")
            positions[name] = Position(offset + len(table))
            stored.pipeline.join(NOW, now=True)
            stored.pipeline.advance(NOW, positions)
            complete_until.append(stored.pipeline.checkpoint().engine.label_watermark)
            stored.save()
    assert [(own / SECOND - START) // DAY for own in complete_until[1:]] == [10, 140, 15]
