import numpy as np
import pyarrow as pa

from monitor.config.load import make_config
from monitor.engine.clocks import watermark as watermark_of
from monitor.engine.pipeline import Pipeline
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report
from monitor.state.schema import Clocks
from monitor.time import DAY, UNDATED
from tests.support.streams import NOW, START


def test_only_partitions_with_lag_hold_the_watermark_back():
    clocks = Clocks([10, 20, 30], predictions={"t/0": [10], "t/1": [20], "t/2": [30]})

    def watermark(*lags):
        positions = {f"t/{number}": Position(0, lag) for number, lag in enumerate(lags)}
        return watermark_of(clocks, positions, ["t"])

    assert watermark(0, 0, 0) == 30
    assert watermark(0, 5, 5) == 20
    assert watermark(None, 0, 0) == 10
    assert watermark(0, 0, 0, 5) == UNDATED


def model_from_topic(miss_delay_days, kept_from_day=0):
    """A topic joined upstream, in the order in which the truths became known."""
    rng = np.random.default_rng(1)
    time = START + rng.uniform(0, 100 * 86400, 60_000)
    fraud = rng.random(len(time)) < 0.2
    missed = fraud & (rng.random(len(time)) < 0.4)
    known = time + missed * rng.uniform(0, miss_delay_days * 86400, len(time))
    table = pa.table(
        {"timestamp": time, "label": fraud, "score": np.where(fraud & ~missed, 0.9, 0.1)}
    )
    table = table.take(np.argsort(known)[: np.count_nonzero(known < START + 100 * 86400)])
    table = table.slice(np.count_nonzero(known < START + kept_from_day * 86400))
    pipeline = Pipeline(make_config({}))
    for start in range(0, len(table), 10_000):
        rows = table.slice(start, 10_000)
        batch = table_to_batch(
            rows, pipeline.config, NOW, partition="predictions/0", first_offset=start
        )
        pipeline.add(batch, "topic")
        pipeline.advance(NOW, {"predictions/0": Position(start + len(rows))})
    return pipeline.snapshot().progress.maturity, report(pipeline.snapshot())["models"]["default"]


def test_late_misses_on_a_joined_topic_do_not_flatter_recall():
    maturity, model = model_from_topic(miss_delay_days=20)
    assert 18 * DAY < maturity < 30 * DAY
    assert abs(model["windows"]["7d"]["recall"] - 0.6) < 0.05
    assert abs(model["projected"]["30d"]["recall"] - 0.6) < 0.05
    assert "recall" not in model["current"]["7d"]


def test_days_of_which_the_topic_has_kept_only_the_misses_are_in_no_final_window():
    windows = model_from_topic(miss_delay_days=20, kept_from_day=60)[1]["windows"]
    assert windows["30d"]["start"] == "2026-03-03T00:00:00Z"
    assert abs(windows["30d"]["recall"] - 0.6) < 0.05
    assert model_from_topic(miss_delay_days=20, kept_from_day=93)[1]["windows"] == {}


def test_a_replay_in_order_has_no_maturity():
    maturity, model = model_from_topic(miss_delay_days=0)
    assert maturity is None
    assert "current" not in model


def test_a_join_that_holds_passed_events_back_raises_no_flag_rate():
    """It sends a verdict within the hour, a chargeback within days, and the rest after a week."""
    rng, rows, day = np.random.default_rng(0), 15_000, 86400
    time, fraud = START + rng.uniform(0, 40 * day, rows), rng.random(rows) < 0.15
    flagged = rng.random(rows) < np.where(fraud, 0.7, 0.02)
    delay = np.select([flagged, fraud], [3600, rng.uniform(0, 3 * day, rows)], 7 * day)
    table = pa.table({"timestamp": time, "label": fraud, "score": 0.1 + 0.8 * flagged})
    table = table.take(np.argsort(time + delay)[: np.sum(time + delay < START + 40 * day)])
    pipeline = Pipeline(make_config({}))
    for start in range(0, len(table), 2500):
        batch = table_to_batch(table[start:][:2500], pipeline.config, NOW, first_offset=start)
        pipeline.add(batch, "topic")
        pipeline.advance(NOW)
    result = report(pipeline.snapshot())
    model = result["models"]["default"]
    assert [own for own in result["alerts"] if not own["resolution"]] == model["doubts"] == []
    for basis in "windows", "current":
        assert abs(model[basis]["7d"]["flag_rate"] - flagged.mean()) < 0.02
