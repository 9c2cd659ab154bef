import time

import numpy as np
import pytest

from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report
from monitor.summaries.history import History, HistoryState
from monitor.summaries.layout import layout_at
from monitor.summaries.source import Source
from monitor.summaries.store import Store
from monitor.summaries.summary import summarise
from monitor.time import DAY, SECOND, parse_duration, parse_time
from tests.support.detectors import Detectors
from tests.support.streams import NOW, START, feed, fraud_stream, report_of, window_of


def events_at(times):
    return {"timestamp": times, "score": [0.9] * len(times), "label": [1] * len(times)}


def assert_holds_what_it_says(window, times):
    start, end = (parse_time(window[edge]) / SECOND for edge in ("start", "end"))
    assert window["events"] == np.count_nonzero((start <= times) & (times <= end))
    if window["trend"] and window["start"] > "2026-01-02":
        assert sum(window["trend"]["events"]) == window["events"]
    return (end - start) * SECOND


def stream(seed, steps=40):
    """Bursts, gaps of seconds to days, and stragglers."""
    rng, clock = np.random.default_rng(seed), START
    for _ in range(steps):
        clock += round(10 ** rng.uniform(0, 5.7))
        yield np.r_[clock, clock - (10 ** rng.uniform(0, 6.5, 30)).round()]


@pytest.mark.parametrize("maturity", [None, "10m", "3h", "9d"])
def test_windows_hold_their_events_at_every_step(maturity):
    windows = ["45s", "5m", "1h", "24h", "7d", "30d"]
    pipeline = Pipeline(make_config({"windows": windows, "maturity": maturity, "retention": "80d"}))
    seen = np.zeros(0)
    for times in stream(seed=len(str(maturity)), steps=25):
        feed(pipeline, events_at(times))
        pipeline.advance(wall=2**60)
        seen = np.r_[seen, times]
        model = report(pipeline.snapshot())["models"]["default"]
        assert {"24h", "7d", "30d", "all"} <= model["windows"].keys()
        for basis in ("windows", "current") if maturity else ("windows",):
            for name, window in model[basis].items():
                length = assert_holds_what_it_says(window, seen)
                if name != "all":
                    assert 1 - 1e-6 <= length / parse_duration(name) <= 25 / 24
                if name != "all" and maturity and basis == "windows":
                    line = seen.max() * SECOND - parse_duration(maturity)
                    assert line - 2 * DAY < parse_time(window["end"]) < line


def test_other_windows_keep_the_history_and_say_where_they_start():
    pipeline, seen = Pipeline(make_config({"windows": ["30d"]}), pieces=(store := {})), np.zeros(0)
    for step, times in enumerate(stream(seed=5, steps=24)):
        if step % 6 == 5:
            windows = ["5m", "1h", "24h"] if step % 12 == 5 else ["7d"]
            pipeline = Pipeline(make_config({"windows": windows}), pipeline.checkpoint(), store)
        feed(pipeline, events_at(times))
        seen = np.r_[seen, times]
        for window in report(pipeline.snapshot())["models"]["default"]["windows"].values():
            assert_holds_what_it_says(window | {"trend": None}, seen)


def test_history_stops_growing():
    pipeline = Pipeline(make_config({"retention": "30d"}), pieces=(store := {}))
    sizes = []
    for day in range(120):
        times = START + day * 86400 + np.arange(0, 86400, 900)
        feed(pipeline, events_at(times))
        pipeline.snapshot()
        sizes.append(sum(piece.rows for piece in store.values()) + pipeline.snapshot().trend.rows)
    assert max(sizes[80:]) <= max(sizes[40:80])
    assert report(pipeline.snapshot())["models"]["default"]["windows"]["all"]["events"] == 120 * 96


def test_one_moment_is_one_bucket_whatever_the_zones(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    time.tzset()
    try:
        window = window_of(
            events_at(["2025-03-01T23:30:00-05:00", "2025-03-02T04:30:00Z"]), window="5m"
        )
    finally:
        monkeypatch.undo()
        time.tzset()
    assert (window["end"], window["trend"]["events"]) == ("2025-03-02T04:30:00Z", [2])


def test_a_future_date_moves_nothing():
    times = ["2026-03-01T10:00Z", "2099-01-01T00:00Z", "2026-03-01T10:01Z", "2026-03-01T10:02Z"]
    result = report_of(events_at(times), [1, 2, 3])
    assert result["events"]["rejected_by_reason"] == {"future_timestamp": 1}
    assert result["models"]["default"]["windows"]["5m"]["events"] == 3


def test_without_timestamps_there_is_only_all():
    windows = report_of({"score": [0.9], "label": [1]})["models"]["default"]["windows"]
    assert list(windows) == ["all"]
    assert windows["all"]["start"] is windows["all"]["end"] is None


def test_segments_hours_that_pile_up_unjudged_become_days_and_keep_their_sums(monkeypatch):
    monkeypatch.setattr("monitor.summaries.store._MOST_UNJUDGED_ROWS", 2000)
    monkeypatch.setattr("monitor.summaries.store._MOST_UNFILED_ROWS", 500)
    config, table = make_config({"segments": "country"}), fraud_stream(0, 30_000, days=100)
    engine = Detectors(config)
    for start in range(0, len(table), 3000):
        engine.add(table_to_batch(table.slice(start, 3000), config, NOW))
    rows = [engine.store.timeline("segment_periods", model) for model in "ab"]
    assert sum(map(len, rows)) < 4000
    assert sum(own["weight"].sum() for own in rows) == pytest.approx(
        table["weight"].to_numpy().sum()
    )


def test_blocks_that_pile_up_unjudged_wait_on_disk_and_none_is_lost(monkeypatch):
    monkeypatch.setattr("monitor.summaries.store._MOST_UNFILED_ROWS", 50)
    config, table = make_config({}), fraud_stream(0, 6000, days=1)
    pieces = {}
    store = Store(History(pieces, HistoryState(), lambda series: series))
    for start in range(0, len(table), 1000):
        batch = table_to_batch(table.slice(start, 1000), config, NOW)
        store.add(summarise(Source(batch, config, NOW), ["blocks"]), layout_at(NOW, config))
    assert len(pieces) >= 4
    taken = sum(rows["events"].sum() for rows in store.take("blocks", "a"))
    saved = sum(summary["blocks"]["events"].sum() for summary in store.timelines())
    assert (taken + saved, pieces) == (len(table), {})
