"""Episodes do not depend on the steps in which a stream is read."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.alerts import stragglers
from monitor.config.load import make_config
from monitor.events.progress import Progress
from monitor.state.schema import Stragglers
from monitor.summaries.table import Table
from monitor.time import DAY, HOUR, format_time
from tests.alerts.streams import assert_same
from tests.support.detectors import Detectors
from tests.support.world import START, Fault, World, at, simulate

WORLD = World(days=22, frauds_a_day=100, events_a_day=20_000, lumps=6)
IGNORED = {"from": format_time(at(16.3)), "to": format_time(at(16.6))}


def episodes(stream, stops, lead=0, **settings):
    """With a restart halfway. The first channel has a partition that is read ahead of the rest."""
    watch, read = Detectors(make_config(stream.settings, settings)), [START, START]
    for number, end in enumerate([*stops, stream.end]):
        watch = watch.restarted() if number == len(stops) // 2 else watch
        for is_first in False, True:
            batch = stream.batch(read[is_first], end + lead * is_first)
            read[is_first] = end + lead * is_first
            if events := batch.binary:
                own = events.take((events.segments["channel"].codes == 0) == is_first)
                watch.add(replace(batch, binary=own or None))
        clocks = dict.fromkeys(("wall", "clock", "watermark", "label_watermark"), end)
        watch.advance(Progress(**clocks, maturity=watch.delays.maturity(), caught_up=True))
    return watch.status().episodes


def random_stops(seed):
    """Hours to a week apart."""
    steps = np.exp(np.random.default_rng(seed).uniform(np.log(8 * HOUR), np.log(7 * DAY), 50))
    return [int(stop) for stop in START + steps.cumsum() if stop < at(WORLD.days)]


@pytest.mark.parametrize(
    ("labels", "fault", "settings"),
    [
        ("late", Fault(15.4, flags=0.0005, channel=1), {}),
        ("late", Fault(15.4, false_positives=6, release="canary"), {}),
        ("prompt", Fault(12.4, drop=0.15, over=4), {"alerts": {"ignore": [IGNORED]}}),
    ],
)
def test_in_one_step_or_in_many(labels, fault, settings, seed=0):
    stream = simulate(replace(WORLD, labels=labels), seed, fault)
    assert (at_once := episodes(stream, [], **settings))
    assert_same(episodes(stream, random_stops(seed), **settings), at_once)
