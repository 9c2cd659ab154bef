"""Projections and cohort alerts on simulated chargebacks: `python -m benchmarks.late_labels`.

The constants of the method were chosen on seeds below 1000. The truth counts every fraud, also
those charged back after the maturity.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.alerts.detector import Finding, View
from monitor.alerts.episodes import EpisodeLog
from monitor.alerts.late.drift import COHORT_DRIFT, CohortDriftState
from monitor.alerts.timelines import Timelines
from monitor.config.settings import Config
from monitor.state.schema import ModelAlerts
from monitor.time import DAY
from tests.support.detectors import Detectors
from tests.support.late_labels_stream import COST, START, Shape, Stream, at, days, simulate

CONFIG = Config.model_validate(
    {
        "maturity": "90d",
        "windows": ["30d"],
        "labels": {"unlabelled": "legit", "flagged": "allowed"},
        "cost": COST,
    }
)
CHANGE_DAY, PATIENCE = 110, 60
SHAPES = {
    "1,000 frauds a day": Shape(),
    "each fraud charged back apart": Shape(together=False),
    "labels in weekday batches": Shape(weekdays_only=True),
    "100 frauds a day": Shape(frauds_a_day=100),
}


def absorbed(shape: Shape, seed: int) -> tuple[Stream, Detectors]:
    stream = simulate(shape, seed)
    return stream, Detectors(CONFIG).add(stream.batch(START, START + shape.days * DAY))


def findings(engine: Detectors, first_day: int, last_day: int) -> Iterator[Finding]:
    state = CohortDriftState()
    state.schedule.judged_until = START + first_day * DAY
    view = View(
        model="default",
        config=CONFIG,
        progress=at(START + last_day * DAY, CONFIG.maturity, finished=True),
        timelines=Timelines(
            engine.store, "default", "binary", {"default": ModelAlerts(CONFIG.threshold)}
        ),
        delays=engine.delays,
    )
    return (own for own in COHORT_DRIFT.step(state, view) if isinstance(own, Finding))


def projections(name: str, shape: Shape, seeds: range) -> None:
    errors, naive, covered, moments = [], [], [], list(days(CHANGE_DAY + 1, CHANGE_DAY + 30))[::4]
    for seed in seeds:
        stream, engine = absorbed(replace(shape, days=CHANGE_DAY + 30), seed)
        for now in moments:
            outlook = engine.delays.outlook(at(now, CONFIG.maturity))["default"]
            if (seen := outlook.projected.get("30d")) is None:
                continue
            truth = stream.truth(seen.start, seen.end)
            bounds = seen.recall_interval, seen.precision_interval, seen.cost_per_event_interval
            pairs = zip(bounds, truth, strict=True)
            covered.append([b[0] <= figure <= b[1] if b else np.nan for b, figure in pairs])
            errors.append(seen.recall - truth[0])
            known = stream.fraud & (stream.time >= seen.start) & (stream.label_time < now)
            naive.append(stream.flagged[known].mean() - truth[0])
    shares = " | ".join(f"{share:.0%}" for share in np.nanmean(covered, axis=0))
    print(
        f"| {name} | {len(errors)} of {len(seeds) * len(moments)} | {np.mean(naive):+.3f} "
        f"| {np.mean(errors):+.3f} | {np.mean(np.abs(errors)):.3f} | {shares} |"
    )


def days_to_find(shape: Shape, drop: float, seed: int) -> float:
    shape = replace(shape, days=CHANGE_DAY + PATIENCE, change_day=CHANGE_DAY, drop=drop)
    found = findings(absorbed(shape, seed)[1], CHANGE_DAY, shape.days)
    times = (own.time for own in found if own.alert == "recall_drop")
    return (next(times, np.inf) - START) / DAY - CHANGE_DAY


def false_alarms(shape: Shape, seeds: range, length: int = 270) -> str:
    episodes = in_alert = 0
    for seed in seeds:
        log, alerting = EpisodeLog([]), set()
        for finding in findings(absorbed(replace(shape, days=length), seed)[1], 0, length):
            log.apply("default", "cohorts", 0, finding)
            alerting |= set() if finding.resolution else {finding.time}
        episodes, in_alert = episodes + len(log.entries), in_alert + len(alerting)
    total = length * len(seeds)
    return f"{episodes * 90 / total:.2f} ({episodes} in {total:,} days) | {in_alert / total:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=32)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    print("| stream | shown | naive bias | bias | mean error | recall | precision | cost |")
    for name, shape in SHAPES.items():
        projections(name, shape, seeds)
    projections("after a 10-point drop", Shape(change_day=CHANGE_DAY, drop=0.1), seeds)
    print("\n| stream | 10-point drop | 20-point drop | false alarms in 90 days | time in alert |")
    for name, shape in SHAPES.items():
        medians = (np.median([days_to_find(shape, d, s) for s in seeds]) for d in (0.1, 0.2))
        found = " | ".join(f"{median:g} days" for median in medians)
        print(f"| {name} | {found} | {false_alarms(shape, seeds[: len(seeds) // 4])} |")
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
