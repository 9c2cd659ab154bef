"""Projected figures for the windows that end now, with the coverage and the curve behind them."""

from dataclasses import dataclass, field, replace

import numpy as np

from monitor.arrays import Floats, ratio
from monitor.config.settings import Config, Cost, Price
from monitor.events.policy import Policy
from monitor.events.progress import Misses
from monitor.labels.develop import CohortWindow, Estimate
from monitor.labels.stream import Stream
from monitor.labels.triangle import Triangle
from monitor.metrics.binary.view import NEGLIGIBLE_BLOCKED
from monitor.metrics.definitions import PRECISION, RECALL, Share, flagged_prices, prices
from monitor.metrics.intervals import Z, mean_interval, proportion_interval
from monitor.summaries.cohort_grid import AGES
from monitor.summaries.tables.cohorts import KIND_OF, Count

WIDEST_SHARE = 0.3
"""A share with a wider interval is left out."""
WIDEST_COST = 3.0
"""So is a cost whose upper end is more than so many times its lower."""

Ends = tuple[float, float]
Projected = tuple[float | None, Ends | None]
"""A figure and its interval. With blocked traffic there is only the interval."""


@dataclass(frozen=True, kw_only=True)
class Projection:
    """With blocked traffic the figures are None, and the intervals bound them."""

    start: int
    end: int
    recall: float | None
    recall_interval: Ends | None
    precision: float | None
    precision_interval: Ends | None
    cost_per_event: float | None
    cost_per_event_interval: Ends | None

    def allowing_for(self, misses: Misses) -> "Projection":
        """With intervals that also hold if there are so many misses. What unknown misses would
        cost is not projected."""
        if misses.per_event:  # Recall's lower bound already has no blocked event for a fraud.
            return replace(self, cost_per_event=None, cost_per_event_interval=None)
        lower, upper = self.recall_interval or (0, 0)
        former, present = 1 / (1 + misses.per_catch), self.recall or lower
        if not (self.recall_interval and former < present):
            return self
        wider = lower * former / present, upper
        return replace(
            self, recall_interval=wider, cost_per_event=None, cost_per_event_interval=None
        )


@dataclass(frozen=True)
class Shares:
    """Of the frauds that will have been labelled at maturity. None until cohorts have matured."""

    caught: float | None
    missed: float | None


@dataclass(frozen=True)
class Outlook:
    projected: dict[str, Projection] = field(default_factory=dict)
    """By window."""
    coverage: dict[str, Shares] = field(default_factory=dict)
    """By window: the share of its fraud labels that has arrived."""
    curve: dict[str, Shares] = field(default_factory=dict)
    """By age, such as `7d`: the share of fraud labels that arrives within it."""


def figures(
    window: CohortWindow, config: Config, cost: Cost
) -> tuple[Projected, Projected, Projected]:
    """Recall, precision and cost per event."""
    policy = Policy.of(config)
    stopped, caught = (window.so_far(kind).total for kind in (Count.STOPPED, Count.CAUGHT))
    frauds, flagged, priced = (replace(window, dispersion=float(f)) for f in window.bursts[:3])
    if policy.stops_flagged or stopped > NEGLIGIBLE_BLOCKED * caught:
        return _bounds(max(frauds, priced, key=lambda own: own.dispersion), cost)
    recall = _projected(frauds, RECALL)
    if policy.silence_is_legit:
        return recall, _precision_of_flagged(flagged), _cost_of_all(priced, cost)
    return recall, _projected(flagged, PRECISION), _cost_of_labelled(priced, cost)


def project(window: CohortWindow, config: Config, cost: Cost) -> Projection | None:
    """None while too uncertain to mean anything."""
    recall, precision, per_event = figures(window, config, cost)
    if recall[1] is None:
        return None
    return Projection(
        start=window.start,
        end=window.end,
        recall=recall[0],
        recall_interval=recall[1],
        precision=precision[0],
        precision_interval=precision[1],
        cost_per_event=per_event[0],
        cost_per_event_interval=per_event[1],
    )


def coverage(window: CohortWindow) -> Shares:
    return Shares(*(_defined(window.known_share(kind)) for kind in (Count.CAUGHT, Count.MISSED)))


def shares_by_age(triangle: Triangle) -> dict[str, Shares]:
    streams = triangle.stream(Count.CAUGHT), triangle.stream(Count.MISSED)
    steps = {name: age / triangle.step for name, age in AGES.items()}
    return {
        name: Shares(*(_share_within(stream, age) for stream in streams))
        for name, age in steps.items()
        if 3 <= age < triangle.lags - 1 and any(stream.has_curve for stream in streams)
    }


def _share_within(stream: Stream, steps: float) -> float | None:
    if not stream.has_curve:
        return None
    curve = stream.mean_curve
    # When a lag ends, its cohort's predictions are on average half a step older than the lag.
    return _defined(np.interp(steps, np.arange(len(curve)) + 0.5, curve))


def _projected(window: CohortWindow, share: Share) -> Projected:
    return _share(*window.develop(*(KIND_OF[outcome] for outcome in share)))


def _precision_of_flagged(window: CohortWindow) -> Projected:
    """The flagged are all known at once. Only the frauds among them are still to be named."""
    flagged = window.so_far(Count.FLAGGED)
    (caught,) = window.develop(Count.CAUGHT, per=Count.FLAGGED)
    rest = float(np.maximum(flagged.total - caught.total, 0))
    value, interval = _share(caught, Estimate(rest, rest * flagged.unit, flagged.unit))
    if value is None or interval is None:
        return None, None
    # Whether a fraud among the flagged has been named yet is a matter of chance too.
    so_far = window.so_far(Count.CAUGHT)
    pending = max(caught.variance - so_far.variance * float(ratio(caught.total, so_far.total)), 0)
    margins = np.hypot(np.subtract(interval, value), Z * np.sqrt(pending or 0) / flagged.total)
    return _narrow(value, np.clip(value + np.array([-1, 1]) * np.nan_to_num(margins), 0, 1))


def _cost_of_all(window: CohortWindow, cost: Cost) -> Projected:
    """Every flagged prediction is priced as a false alarm, less those that will prove frauds."""
    flagged = window.so_far(Count.FLAGGED, cost.false_positive)
    cleared = _developed(window, Count.CAUGHT, cost.false_positive, Count.FLAGGED)
    false_alarms = float(np.maximum(flagged.total - cleared.total, 0))
    total = (
        _developed(window, Count.MISSED, cost.false_negative)
        + _developed(window, Count.CAUGHT, cost.true_positive, Count.FLAGGED)
        + Estimate(false_alarms, cleared.variance + false_alarms * flagged.unit)
    )
    return _mean(total, window.so_far(Count.SEEN).total)


def _cost_of_labelled(window: CohortWindow, cost: Cost) -> Projected:
    parts = (_developed(window, KIND_OF[own], price) for own, price in prices(cost).items())
    return _mean(sum(parts, Estimate()), window.develop(Count.LABELLED)[0].total)


def _bounds(window: CohortWindow, cost: Cost) -> tuple[Projected, Projected, Projected]:
    """Misses can be projected. Any event that was stopped may be a fraud, or none."""
    (missed,), (named,) = (
        window.develop(Count.MISSED),
        window.develop(Count.CAUGHT, per=Count.FLAGGED),
    )
    caught, flagged, stopped, unflagged = (
        window.so_far(kind)
        for kind in (Count.CAUGHT, Count.FLAGGED, Count.STOPPED, Count.STOPPED_PASSED)
    )
    possible = named.total + Z * np.sqrt(named.variance) + stopped.total - unflagged.total
    most = float(np.fmin(np.maximum(possible, caught.total), flagged.total))
    lowest = _share(caught, missed + unflagged)[1]
    if (highest := _share(Estimate(most, most * flagged.unit, flagged.unit), missed)[1]) is None:
        return (None, None), (None, None), (None, None)
    least, all_flagged = float(caught.total), float(flagged.total)
    precision = (least / all_flagged, most / all_flagged) if all_flagged else None
    return (
        (None, (lowest[0] if lowest else 0.0, highest[1])),
        (None, precision),
        (None, _cost_bounds(window, cost)),
    )


def _cost_bounds(window: CohortWindow, cost: Cost) -> Ends | None:
    misses, seen = _developed(window, Count.MISSED, cost.false_negative), window.so_far(Count.SEEN)
    least, most = (misses + window.so_far(Count.FLAGGED, price) for price in flagged_prices(cost))
    most += window.so_far(Count.STOPPED_PASSED, cost.false_negative)
    lower, upper = _mean(least, seen.total)[1], _mean(most, seen.total)[1]
    return (lower[0], upper[1]) if lower and upper else None


def _developed(
    window: CohortWindow, kind: Count, price: Price, per: Count = Count.SEEN
) -> Estimate:
    if price == Price():
        return Estimate()
    return window.develop(kind, price=price, per=per)[0]


def _share(hits: Estimate, others: Estimate) -> Projected:
    """Wilson's interval, on the sample size that gives the ratio its variance."""
    total = hits.total + others.total
    if not total > 0:
        return None, None
    share = hits.total / total
    units = [e.variance / e.total if e.total > 0 else e.unit for e in (hits, others)]
    squares = total * ((1 - share) * units[0] + share * units[1])
    return _narrow(share, np.array(proportion_interval(hits.total, total, squares)))


def _narrow(share: float, interval: Floats) -> Projected:
    lower, upper = interval.tolist()
    return (float(share), (lower, upper)) if upper - lower <= WIDEST_SHARE else (None, None)


def _mean(cost: Estimate, weight: float) -> Projected:
    lower, upper = map(float, mean_interval(cost.total, cost.variance, weight, cost.unit))
    if not upper <= WIDEST_COST * lower:
        return None, None
    return float(cost.total / weight), (lower, upper)


def _defined(share: float | Floats) -> float | None:
    return None if np.isnan(share) else min(float(share), 1.0)
