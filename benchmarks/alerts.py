"""False alarms and delays of the drift alerts at default settings, beside other detectors.

    python -m benchmarks.alerts [--scale 0.2] [--seed 2000] [world] [faults] [volumes] [rivals]

Prints the tables of docs/benchmarks.md. Every stream goes through the product's own tables and
detectors. The constants were chosen on seeds below 1000.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from benchmarks.alerts_rivals import RIVALS, fraud_times, oracle
from monitor.state.schema import Episode
from monitor.time import DAY, HOUR, MINUTE
from tests.support.world import EVERYTHING, START, Fault, Stream, World, at, simulate

Rows = Iterator[list[object]]
PLAIN, NO_ENTITY = World(), ("channel", "version")
LATE = World(labels="late")
HARD = World(channels=((1, 0.8),), tied=1, wobble=0.07, scores="flat", fields=())
"""A card is caught or missed whole, recall wobbles by 2 points, and there is only a decision."""
ZIPF = tuple((share, 0.8) for share in 1 / np.arange(1, 51) / np.sum(1 / np.arange(1, 51)))


def hard(frauds: float = 1000, **changes: object) -> World:
    shape = {"days": 187, "frauds_a_day": frauds, "events_a_day": 100 * frauds, "weekend": (1, 1)}
    return replace(HARD, **shape | changes)


@dataclass
class Bench:
    scale: float
    seeds: Iterator[int]

    def runs(self, full: int) -> list[int]:
        return [next(self.seeds) for _ in range(max(2, round(full * self.scale)))]

    def healthy(self, world: World, runs: int) -> Iterator[Stream]:
        return (simulate(world, seed) for seed in self.runs(runs))

    def faulty(self, world: World, runs: int, days: int, fault: Fault) -> Iterator[Stream]:
        """The fault begins at a random moment up to a fifth later than it says."""
        for seed in self.runs(runs):
            day = fault.day * np.random.default_rng([seed, 1]).uniform(1, 1.2)
            yield simulate(replace(world, days=int(day) + 1 + days), seed, replace(fault, day=day))


def first(stream: Stream, alert: str | None = None) -> tuple[float, Episode | None]:
    """The wait for a page, or for an alert. One that was open by mistake earns nothing."""
    times = ((e.opened if e.alert == alert else not alert and e.paged, e) for e in stream.episodes)
    later = [
        (time - at(stream.fault.day), e)
        for time, e in times
        if time and time >= at(stream.fault.day)
    ]
    return min(later, key=lambda pair: pair[0], default=(np.inf, None))


def median(waits: list[float]) -> str:
    wait = np.median(waits)
    unit, name = (
        (MINUTE, "min") if wait < HOUR else (HOUR, "h") if wait < 7 * DAY else (DAY, "days")
    )
    missed = f", {np.isinf(waits).sum()} missed" * bool(np.isinf(waits).any())
    return f"{wait / unit:.3g} {name} ({len(waits)} runs{missed})"


def hours(stream: Stream, since: Callable[[Episode], int | None]) -> np.ndarray:
    """Those in which any episode holds."""
    holds = np.zeros(24 * stream.world.days, bool)
    for episode in filter(since, stream.episodes):
        end = episode.resolved or stream.end
        holds[(since(episode) - START) // HOUR : -((START - end) // HOUR)] = True
    return holds


def calm(streams: Iterator[Stream]) -> list[object]:
    sums = np.zeros(5)
    for stream in streams:
        alerts = [episode.alert for episode in stream.episodes]
        pages, open_ = hours(stream, lambda e: e.paged), hours(stream, lambda e: e.opened)
        incidents, paged = (
            np.count_nonzero(np.diff(own * 1, prepend=0) > 0) for own in (open_, pages)
        )
        false = alerts.count("recall_drop") + alerts.count("false_positive_rise")
        sums += [paged, false, incidents, open_.sum() / 24, stream.world.days]
    return [
        *(f"{90 * n / sums[4]:.2f}" for n in sums[:3]),
        f"{sums[3] / sums[4]:.1%}",
        f"{sums[4]:,.0f}",
    ]


CALM = ["Pages", "Recall or false positives", "Incidents", "Time open", "Days"]


def world(bench: Bench) -> Rows:
    yield ["Healthy, in 90 days", *CALM]
    for name, own, runs in (
        ("Plain", PLAIN, 12),
        ("Everything", EVERYTHING, 30),
        ("Everything, no `entity`", replace(EVERYTHING, fields=NO_ENTITY), 30),
        (
            "Everything, skewed scores, no fields",
            replace(EVERYTHING, scores="skewed", fields=()),
            12,
        ),
        ("Everything, late labels", replace(EVERYTHING, labels="late"), 10),
        ("Plain, monthly files", World(labels="monthly"), 8),
    ):
        yield [name, *calm(bench.healthy(own, runs))]


def faults(bench: Bench) -> Rows:
    yield ["Fault", "Median time to the page", "Without `entity`"]
    small = replace(LATE, frauds_a_day=85, events_a_day=10_000)
    for name, own, runs, days, fault in (
        ("Recall falls 10 points", PLAIN, 40, 6, Fault(30, drop=0.1)),
        ("The same amid card testing", World(card_testing=True), 30, 6, Fault(30, drop=0.1)),
        ("20 points", PLAIN, 40, 2, Fault(30, drop=0.2)),
        ("20 points in a fifth of the traffic", PLAIN, 30, 12, Fault(30, drop=0.2, channel=0)),
        ("20 points under a new version", PLAIN, 12, 3, Fault(30, drop=0.2, release="version")),
        ("20 points under a new name", PLAIN, 12, 3, Fault(30, drop=0.2, release="name")),
        ("20 points in a canary on a fifth", PLAIN, 12, 10, Fault(30, drop=0.2, release="canary")),
        ("20 points on day 3", PLAIN, 30, 6, Fault(2.4, drop=0.2)),
        ("A new name flags 95%", PLAIN, 8, 0, Fault(10, 0.1, flags=0.95, release="name")),
        ("Nothing is flagged", PLAIN, 12, 1, Fault(20, flags=0)),
        ("The same, 1 in 20 passed events sent", World(kept=0.05), 8, 2, Fault(20, flags=0)),
        (
            "Four times the false positives, 1 in 20 sent",
            World(kept=0.05),
            8,
            2,
            Fault(20, false_positives=4),
        ),
        (
            "A lost input, late labels, 85 frauds a day",
            small,
            16,
            6,
            Fault(30, drop=0.48, false_positives=0.4),
        ),
        ("20 points, late labels", LATE, 16, 20, Fault(55, drop=0.2)),
        ("20 points, monthly files", World(labels="monthly"), 6, 65, Fault(85, drop=0.2)),
    ):
        both = own, replace(own, fields=NO_ENTITY)
        yield [
            name,
            *(median([first(s)[0] for s in bench.faulty(w, runs, days, fault)]) for w in both),
        ]
    stuck = []
    for own in PLAIN, LATE:
        streams = list(bench.faulty(own, 8, 27, Fault(30, 14, drop=0.4, false_positives=0.3)))
        count = sum(any(e.pages and not e.resolution for e in s.episodes) for s in streams)
        stuck.append(f"{count} of {len(streams)} ({own.labels} labels)")
    yield ["Pages open two weeks after a repair", ", ".join(stuck), ""]


def volumes(bench: Bench) -> Rows:
    yield ["Hard streams, in 90 days", *CALM]
    for name, own, runs in (
        ("10 frauds a day", hard(10), 16),
        ("100", hard(100), 16),
        ("1,000", hard(), 12),
        ("10,000", hard(10_000, days=97), 4),
        ("1,000, weekly cycle", hard(weekend=(0.65, 1.15)), 8),
        ("1,000, 50 segments", hard(channels=ZIPF, fields=("channel",)), 6),
        ("1,000, wobble that lasts", hard(persistence=0.7), 8),
    ):
        yield [name, *calm(bench.healthy(own, runs))]
    waits = [first(s, "cost_rise")[0] for s in bench.faulty(hard(), 16, 6, Fault(30, amounts=2.2))]
    yield ["Cost doubles through larger amounts", median(waits)]
    waits = [first(s)[0] for s in bench.faulty(hard(), 8, 95, Fault(30, drop=0.2, over=180))]
    recalls = 0.8 - 0.2 * np.array([np.median(waits), max(waits)]) / (180 * DAY)
    yield ["Recall slides to 0.6 in 180 days", "pages at {:.3f}, at worst {:.3f}".format(*recalls)]
    for frauds in 100, 1000, 10_000:
        counts, in_time = [], 0
        for stream in bench.faulty(
            hard(frauds, lumps=frauds // 16), 16, 1 + (frauds < 1000), Fault(5, flags=0)
        ):
            wait, since = first(stream)[0], fraud_times(stream) - at(stream.fault.day)
            counts.append(np.sum((since >= 0) & (since <= wait)))
            in_time += counts[-1] <= 50 or wait <= 5 * MINUTE
        within = f"within 50 or 5 minutes in {in_time} of {len(counts)}"
        yield [f"Nothing is flagged, {frauds:,} a day", f"{np.median(counts):.0f} frauds; {within}"]
    six = hard(
        channels=tuple((s, 0.8) for s in (0.2, 0.35, 0.2, 0.1, 0.1, 0.05)), fields=("channel",)
    )
    found = [
        first(s, "recall_drop") for s in bench.faulty(six, 24, 14, Fault(30, drop=0.2, channel=0))
    ]
    named = sum(bool(e and e.segment and e.segment.value == "c0") for _, e in found)
    yield [
        "20 points in a fifth of the fraud",
        f"named in {named}; {median([w for w, _ in found])}",
    ]


def rivals(bench: Bench) -> Rows:
    """All on the same hard streams, and on recall alone."""
    drops = ["10 points, 1,000 a day", "20 points", "20 points, 100 a day"]
    yield ["Detector", "False alarms in 90 days, 1,000 a day", "100 a day", *drops]
    healthy = {n: list(bench.healthy(hard(n), runs)) for n, runs in ((1000, 4), (100, 10))}
    quarters = {n: sum(s.world.days for s in own) // 90 for n, own in healthy.items()}
    ours = {
        "**monitor**": lambda s: np.array(
            [e.opened for e in s.episodes if e.alert == "recall_drop"]
        )
    }
    cells = {
        name: [f"{sum(len(rival(s)) for s in own) / quarters[n]:.1f}" for n, own in healthy.items()]
        for name, rival in (ours | RIVALS).items()
    } | {"Oracle CUSUM": ["1, by design"] * 2}
    for n, drop, days in (1000, 0.1, 8), (1000, 0.2, 3), (100, 0.2, 14):
        everyone = ours | RIVALS | {"Oracle CUSUM": oracle(drop, healthy[n], quarters[n])}
        streams = list(bench.faulty(hard(n), 40, days, Fault(32, drop=drop)))
        for name, rival in everyone.items():
            alarms = (rival(s) - at(s.fault.day) for s in streams)
            wait = np.median([min(own[own >= 0], default=np.inf) for own in alarms])
            cells[name].append(f"{wait / HOUR:.0f} h")
    yield from ([name, *row] for name, row in cells.items())


def main() -> None:
    tables = {table.__name__: table for table in (world, faults, volumes, rivals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the number of runs")
    parser.add_argument("--seed", type=int, default=2000, help="the first stream's seed")
    options = parser.parse_args()
    for name in options.tables:
        for number, row in enumerate(tables[name](Bench(options.scale, count(options.seed)))):
            print(
                "|",
                " | ".join(map(str, row)),
                "|" + ("\n" + "|---" * len(row) + "|") * (not number),
                flush=True,
            )
        print()
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
