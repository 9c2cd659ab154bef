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
LATE = replace(WORLD, labels="late")
IGNORED = {"alerts": {"ignore": [{"from": format_time(at(16.3)), "to": format_time(at(16.6))}]}}
CASES = {
    "flags in a segment": (LATE, Fault(15.4, flags=0.0005, channel=1), {}),
    "flags in a canary": (LATE, Fault(15.4, false_positives=6, release="canary"), IGNORED),
    "bursts": (replace(LATE, card_testing=True, days=30), Fault(9.4, false_positives=6), {}),
    "recall in a canary": (WORLD, Fault(15.4, drop=0.4, release="canary"), IGNORED),
}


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


@pytest.mark.parametrize("case", CASES)
def test_one_step_finds_what_many_do(case):
    world, fault, settings = CASES[case]
    stream = simulate(world, 0, fault)
    stream.rows["known"] = np.where(stream.rows["fraud"], stream.rows["time"] + 4 * DAY, at(99))
    at_once = episodes(stream, [], **settings)
    assert at_once
    for seed, lead in enumerate((2 * DAY, 0)):
        assert_same(episodes(stream, random_stops(seed), lead, **settings), at_once)


def test_a_model_that_is_taken_back_is_watched_again():
    """It is found to have retired in the very hour of its return."""
    stream = simulate(WORLD, 0, Fault(12.5, days=3.05, release="name"))
    stream.rows["flagged"] &= stream.rows["time"] < at(18)
    found = episodes(stream, [at(day) for day in (14, 15.5, 16.5)])
    assert ("gbm", "flag_rate_shift") in [(own.model, own.alert) for own in found if own.pages]


def test_repeats_that_a_join_takes_back_are_no_stragglers():
    own = Stragglers()
    for now in at(3), at(4):
        for sign in 1, -1:
            repeats = Table({"time": np.array([now - DAY])}, {"events": np.array([sign * 500.0])})
            stragglers.count(own, repeats, now)
        stragglers.note(own, now)
    assert not stragglers.wait(own, at(4))
