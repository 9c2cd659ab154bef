"""`feature_shift` on a fitted model with 200 inputs and 100,000 events a day, and what it costs.

python -m benchmarks.features [healthy|breaks|flags|backlog|derived|pages|speed] [RUNS] [FIRST_SEED]
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pyarrow as pa

from benchmarks.data import as_json, transactions, with_inputs
from benchmarks.measure import heading, row
from monitor.alerts.features.shift import ALERT
from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.events.batch import Text
from monitor.events.features.sample import PER_PERIOD
from monitor.events.messages import Messages
from monitor.incidents import gather
from monitor.inputs.decoder import Decoder
from monitor.outputs.prometheus import exposition, snapshot_families
from monitor.time import HOUR, MINUTE, wall_clock
from tests.support.features import KINDS, Break, at, days, labelled_days, model_of, played, playing
from tests.support.streams import NOW
from tests.support.world import EVERYTHING, Fault, simulate

INPUTS = 200
VERSIONED = {"fields": {"version": "version"}}
BREAKS = {
    "goes null": ("null", set(KINDS), None),
    "sticks": ("stuck", set(KINDS), None),
    "is multiplied by 100": ("x100", {"normal", "amount", "count", "share"}, None),
    "loses half of its values": ("half", set(KINDS), None),
    "goes null in a tenth of the traffic": ("null", set(KINDS), "DE"),
    "has a category renamed": ("renamed", {"category"}, None),
}
_FAULTS = {
    "healthy, 90 days": (90, Fault()),
    "recall falls 10 points": (26, Fault(20.3, drop=0.1)),
    "20 points": (23, Fault(20.3, drop=0.2)),
    "20 points under a new version": (13, Fault(10.3, drop=0.2, release="version")),
    "a new name flags 95%": (6, Fault(5.3, 0.1, flags=0.95, release="name")),
    "nothing is flagged": (11, Fault(10.3, flags=0)),
}
_CALM_DAYS, _APART, _FLAGS = 3, 0.4, INPUTS // len(KINDS)


def healthy(seeds: range) -> None:
    """Only the sample is drawn of all kinds of input. Flags are judged on every event."""
    heading("healthy, 90 days", "inputs", "`feature_shift` episodes", "that paged")
    for seed in seeds:
        for name, model, most in (
            (str(INPUTS), model_of(INPUTS, seed), PER_PERIOD),
            (f"{_FLAGS} flags", model_of(_FLAGS, seed, kinds=("flag",)), np.inf),
        ):
            stream = days(model, replace(EVERYTHING, days=90), seed, most=most)
            episodes = played(stream, every=3, **VERSIONED).snapshot().alerts.episodes
            false = [own for own in episodes if own.alert == ALERT]
            messages, paged = [e.suspects[0].message for e in false], sum(e.pages for e in false)
            row(f"seed {seed}", name, f"{len(false)} {messages or ''}", str(paged))


def _outcomes(model, seed: int, breaks: list[Break], read: float = 1):
    """For each break, as things stand just before it is mended: the minutes until it was found,
    and whether it is the first cause."""
    world, waiting = replace(EVERYTHING, days=int(breaks[-1].day) + 2, calendar=False), [*breaks]
    ends = [at(own.day + own.hours / 24) for own in breaks]
    stream = _cut(days(model, world, seed, breaks, read=read, most=np.inf), ends)
    for pipeline in playing(stream, **VERSIONED):
        pipeline.advance(NOW)
        if pipeline.clock < ends[-len(waiting)] - 10 * MINUTE:
            continue
        own = waiting.pop(0)
        episodes = ((e, i) for i in pipeline.snapshot().incidents for e in i.episodes)
        new = ((e, i) for e, i in episodes if e.alert == ALERT and e.opened > at(own.day))
        episode, incident = next(new, (None, None))
        first = episode and incident.causes[0].name == f"f.x{own.input}"
        yield (episode.opened - at(own.day)) / MINUTE if episode else np.inf, bool(first)
        if not waiting:
            return


def _cut(stream, times: list[int]):
    for table, counts in stream:
        cuts = table["timestamp"].to_numpy().astype(np.int64).searchsorted(times)
        for start, end in pairwise(np.unique([0, *cuts, len(table)])):
            yield table[start:end], counts[start:end]


def breaks(seeds: range, read: float = 1) -> None:
    found = defaultdict(list)
    for seed in seeds:
        rng, planned = np.random.default_rng(seed), []
        unused = rng.permutation(INPUTS // 4).tolist()
        for number, name in enumerate([*BREAKS][::-1] * 2):
            how, kinds, country = BREAKS[name]
            unused.remove(input := next(i for i in unused if KINDS[i % len(KINDS)] in kinds))
            day = _CALM_DAYS + _APART * number + rng.random() / 10
            planned.append((name, Break(input, how, day, 4, country)))
        outcomes = _outcomes(model_of(INPUTS, seed), seed, [own for _, own in planned], read)
        for (name, own), outcome in zip(planned, outcomes, strict=True):
            found[name].append((*outcome, KINDS[own.input % len(KINDS)]))
    heading("an input", "runs", "minutes: median", "slowest", "first cause")
    for name in BREAKS:
        minutes, first, _ = zip(*found[name], strict=True)
        slowest = ", ".join(f"{own[0]:.0f} ({own[2]})" for own in sorted(found[name])[-3:])
        row(name, str(len(first)), f"{np.median(minutes):.0f}", slowest, str(sum(first)))


def flags(seeds: range) -> None:
    """Each flag of a model sticks at 0 in turn, from its third day to its thirteenth."""
    found = defaultdict(list)
    for seed in seeds:
        model, rng = model_of(_FLAGS, seed, kinds=("flag",)), np.random.default_rng(seed)
        starts = _CALM_DAYS + _APART * np.arange(_FLAGS) + rng.random(_FLAGS) / 10
        planned = [Break(input, "stuck", day, 4) for input, day in enumerate(starts)]
        table, _ = next(days(model, replace(EVERYTHING, days=int(starts[-1]) + 2), seed))
        for own, outcome in zip(planned, _outcomes(model, seed, planned), strict=True):
            share = np.nanmean(table[f"f.x{own.input}"].to_numpy())
            found[max(least for least in (0, 0.05, 0.1, 0.2) if share >= least)].append(outcome)
    heading(
        "a flag that is set in", "runs", "minutes: median", "slowest", "within 20", "first cause"
    )
    for least, outcomes in sorted(found.items(), reverse=True):
        minutes, first = np.array(outcomes).T
        figures = len(first), np.median(minutes), max(minutes), sum(minutes <= 20), sum(first)
        row(f"{least:.0%} or more", *(f"{own:.0f}" for own in figures))


def pages(seeds: range) -> None:
    """The world of `alerts.py`, event by event and with its labels, and 24 inputs beside them."""
    heading("stream", "seed", "pages, `features` off", "on", "`feature_shift` episodes")
    for seed, (name, (length, fault)) in product(seeds, _FAULTS.items()):
        stream = simulate(replace(EVERYTHING, days=length, lumps=108), seed, fault)
        settings = stream.settings | {"threshold": 0.5}
        tables = labelled_days(model_of(24, seed), stream, seed)
        watched = played(tables, every=3, **settings).snapshot().alerts.episodes
        cells = (_paging(own, fault) for own in (stream.episodes, watched))
        row(name, str(seed), *cells, str(sum(own.alert == ALERT for own in watched)))


def _paging(episodes, fault: Fault) -> str:
    paged = [own.paged for own in gather(episodes, at(np.inf)) if own.paged]
    if fault.day == np.inf:
        return str(len(paged))
    waits = (time - at(fault.day) for time in paged if time >= at(fault.day))
    return f"after {min(waits, default=np.inf) / HOUR:.2f} h"


def backlog(seeds: range) -> None:
    """As on a topic that was written in a rush, where one message in 32 is read."""
    breaks(seeds, 1 / 32)


def derived(seeds: range) -> None:
    first = []
    for seed in seeds:
        input = 1 + 8 * (seed % 6)
        planned = [
            Break(input, how, 2.1 + 0.3 * n, 4) for n, how in enumerate(("null", "x100", "stuck"))
        ]
        first += [own for _, own in _outcomes(model_of(INPUTS, seed, input), seed, planned)]
    heading("an input", "runs", "first cause")
    row("breaks, with two that are derived from it", str(len(first)), str(sum(first)))


def speed(seeds: range, events: int = 400_000, batch: int = 6000, partitions: int = 8) -> None:
    """From messages in memory to a scrape, by CPU time. `topics.py` has the same on a broker."""
    heading("100 inputs in JSON", "µs an event, by run")
    (frame,) = transactions(events, events / 100_000)
    values, costs = pa.array(as_json(with_inputs(frame)), pa.large_binary()), defaultdict(list)
    for features in ([], ["features.*"]) * len(seeds):
        config = make_config({"segments": ["country"], "features": features})
        pipeline, decoder, now = Pipeline(config), Decoder(config), wall_clock()
        names, spent = tuple(f"predictions/{n}" for n in range(partitions)), 0.0
        for start in range(0, events, batch):
            rows = np.arange(start, min(start + batch, events))
            rows = rows[np.argsort(rows % partitions, kind="stable")]
            messages = Messages(
                value=values.take(rows),
                partition=Text(rows % partitions, names),
                offset=10**6 + rows // partitions,
                time=np.full(len(rows), now),
            )
            spent -= time.process_time()
            pipeline.add(decoder.decode(messages, now), "topic")
            spent += time.process_time()
        spent -= time.process_time()
        pipeline.advance(now)
        exposition(snapshot_families(pipeline.snapshot()))
        costs[bool(features)].append(1e6 * (spent + time.process_time()) / events)
    for on, each in costs.items():
        row(f"`features` {'on' if on else 'off'}", ", ".join(f"{own:.2f}" for own in each))


def main(part: str = "", runs: str = "4", first: str = "100") -> None:
    for each in healthy, breaks, flags, backlog, derived, pages, speed:
        if part in ("", each.__name__):
            each(range(int(first), int(first) + int(runs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
