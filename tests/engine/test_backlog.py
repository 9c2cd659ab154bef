from monitor.config.settings import Config
from monitor.engine.pipeline import Pipeline
from monitor.events.progress import Position
from monitor.time import wall_clock


def currents(*lags):
    pipeline = Pipeline(Config())
    for lag in lags:
        pipeline.advance(wall_clock(), {"scores/0": Position(0, lag)})
        yield pipeline.is_current


def test_the_first_snapshot_after_a_backlog_waits_for_its_last_batch():
    assert [*currents(10**6, 1000, 0)] == [False, False, True]


def test_a_backlog_that_ends_at_once_or_in_a_small_lag_is_over():
    assert [*currents(10**6, 0)] == [False, True]
    assert [*currents(10**6, 1000, 1000)] == [False, False, True]
