"""What the cohort alerts compare, and what an episode says about the change."""

from dataclasses import replace

import numpy as np

from monitor.alerts.detector import Finding, View
from monitor.alerts.late.comparison import Comparison, files_of
from monitor.alerts.late.segments import mix_of, responsible_segment
from monitor.arrays import Bools, Floats, Ints, ratio
from monitor.config.settings import Price
from monitor.events.batch import VERSION
from monitor.labels.develop import CohortWindow
from monitor.labels.projection import figures
from monitor.labels.stream import Stream
from monitor.labels.triangle import Triangle
from monitor.summaries.tables.cohorts import Count
from monitor.time import DAY

LEAST_LABELS = 10
_FEWER_CATCHES, _MOST_FROM_CATCHES = -0.2, 1.6
"""The step of a recall that falls by 15 points, and odds of five."""


def compare(alert: str, triangle: Triangle, normal: Bools, view: View) -> Comparison | None:
    """None while the reference has too few labels. With stops, a flag is right until cleared."""
    harm, other = _losses(triangle, view), triangle.stream(Count.SEEN)
    if is_share := alert == "recall_drop":
        harm, other = triangle.stream(Count.MISSED), triangle.stream(Count.CAUGHT)
        mix = mix_of(view, triangle, normal)
        other = Stream(other.arrived * mix[:, None], other.squares * mix, other.step)
        if view.policy.stops_flagged:
            other = triangle.stream(Count.FLAGGED) - triangle.stream(Count.FALSE_ALARM)
    telling = harm + other if is_share else harm
    if not telling.latest[normal].sum() >= LEAST_LABELS * telling.typical:
        return None
    files, period = files_of(triangle.stream(Count.MISSED)), max(DAY // triangle.step, 1)
    if files is None:
        period = max(harm.period, other.period if is_share else 1, period)
    return Comparison(harm, other, is_share, normal, period, files)


def fewer_catches(triangle: Triangle, normal: Bools, lengths: Ints) -> Floats:
    """By run: evidence that adds to that of the misses. Catches are known weeks sooner, but they
    also fall with the fraud, so it is capped, and days with a wave of fraud are no reference."""
    caught, seen = triangle.stream(Count.CAUGHT), triangle.stream(Count.SEEN)
    calm = normal & (caught.latest <= 1.5 * np.median(caught.latest[normal]))
    if not caught.latest[calm].sum() >= LEAST_LABELS * caught.typical:
        return np.zeros(len(lengths))
    catches = Comparison(caught, seen, False, calm, max(caught.period, DAY // triangle.step))
    evidence: Floats = catches.runs(lengths).evidence(_FEWER_CATCHES)[0].sum(axis=-1)
    return evidence.clip(0, _MOST_FROM_CATCHES)


def flag_growth(triangle: Triangle, run: Bools, reference: Bools) -> float:
    flagged, seen = (triangle.stream(kind).latest for kind in (Count.FLAGGED, Count.SEEN))
    return float(ratio(*(ratio(flagged @ rows, seen @ rows) for rows in (run, reference))))


def describe(
    alert: str, triangle: Triangle, comparison: Comparison, length: int, view: View
) -> Finding:
    """Of the run with this length. Until cohorts have matured, the size of a change is known but
    its level is not, so there are no figures."""
    run, start = np.arange(len(triangle.cohorts)) < length, int(triangle.cohorts[length - 1])
    reference, bound = comparison.normal & ~run, view.policy.stops_flagged
    (recall, _), _, (cost, _) = figures(
        CohortWindow(triangle, reference), view.config, view.settings.cost
    )
    finding, usual = Finding(alert=alert, time=triangle.now, change_start=start), None
    losses = compare("cost_rise", triangle, reference, view)
    if losses and losses.harm.has_curve and np.isfinite(growth := losses.factor(length)):
        usual, events = _at_maturity(losses, reference), float(losses.other.latest @ run)
        finding.extra_cost = usual * (growth - 1) * events
    if not comparison.is_share:
        finding.parts = _parts(triangle, comparison, length, view)
        if usual and (baseline := usual if bound else cost):
            finding.baseline, finding.current = baseline, baseline + usual * (growth - 1)
        return finding
    factor = comparison.factor(length)
    culprit = responsible_segment(view, triangle, run, reference, factor)
    finding.segment, usual_odds, odds = culprit or (None, 1.0, 1.0)
    canary = finding.segment.value if finding.segment and finding.segment.field == VERSION else None
    for time, version, predecessor in view.timelines.releases:
        if version == canary or (not canary and abs(time - start) <= 2 * DAY):
            finding.version, finding.predecessor = version, predecessor
    finding.segment = None if canary else finding.segment
    if bound and comparison.harm.has_curve:
        recall, finding.at_best = 1 / (1 + _at_maturity(comparison, reference)), True
    if recall is not None and 0 < recall < 1:
        each = usual_odds, odds * factor
        finding.baseline, finding.current = (recall / (recall + (1 - recall) * own) for own in each)
    return finding


def _at_maturity(comparison: Comparison, rows: Bools) -> float:
    harm = comparison.harm
    return float(ratio(harm.latest @ rows, (harm.share * comparison.other.latest) @ rows))


def _parts(triangle: Triangle, losses: Comparison, length: int, view: View) -> dict[str, float]:
    """Factors multiply, so the parts of a growth are those of its logarithm."""
    recall = compare("recall_drop", triangle, losses.normal, view)
    if view.policy.stops_flagged or not recall:
        return {}
    misses = replace(losses, harm=recall.harm).factor(length)
    catches = replace(losses, harm=triangle.stream(Count.CAUGHT), files=None).factor(length)
    factors = np.array([recall.factor(length), catches, misses, losses.factor(length)])
    if not (np.isfinite(factors).all() and factors.min() > 0 and factors[-1] > 1):
        return {}
    model, fraud, misses, loss = np.log(factors) / np.log(factors[-1])
    # Fewer catches that come with worse odds are the model's doing, not less fraud.
    fraud = max(fraud, 0)
    model = min(model, misses - fraud)
    parts = {
        "mix": misses - fraud - model,
        "fraud_volume": fraud,
        "model": model,
        "amounts": loss - misses,
    }
    return {cause: round(float(part), 3) for cause, part in parts.items()}


def _losses(triangle: Triangle, view: View) -> Stream:
    """The cost that labels reveal. False alarms that only silence reveals are left to mature:
    until then a wave of caught fraud would look like them."""
    cost = view.settings.cost
    losses = triangle.stream(Count.MISSED, cost.false_negative)
    if view.policy.stops_flagged:
        return losses
    if cost.true_positive != Price():
        losses += triangle.stream(Count.CAUGHT, cost.true_positive)
    if not view.policy.silence_is_legit:
        losses += triangle.stream(Count.FALSE_ALARM, cost.false_positive)
    return losses
