"""What the model's decisions cost, and what another threshold would."""

from functools import partial

import numpy as np

from monitor.arrays import Bools, Floats, Ints, ratio, total
from monitor.config.settings import Price
from monitor.events.batch import Outcome, Truth
from monitor.memo import once
from monitor.metrics import definitions
from monitor.metrics.binary.view import (
    BINARY,
    FLAGGED,
    FN,
    FP,
    LABELLED,
    NEGLIGIBLE_BLOCKED,
    PASSED,
    TP,
    BinaryView,
    at,
)
from monitor.metrics.cost import charge, completed_amount, squared_charge
from monitor.metrics.fact import Fact
from monitor.metrics.intervals import Interval
from monitor.summaries.source import Scored

_PRICED = Fact.DECISIONS & ~Fact.PASSES
_ADVISED = Fact.LABELLED_SCORES | Fact.AMOUNTS
_TIE = 1e-12
"""Costs closer than this share of the largest differ only by rounding."""


def _prices(view: BinaryView) -> dict[Outcome, Price]:
    return definitions.prices(view.settings.cost)


def _charged(view: BinaryView, price: Price, *cells: int) -> Floats:
    """The cost at one price of the events with a truth, and maybe one value of flagged."""
    own: tuple[slice | int, ...] = (slice(None), *cells)
    charges = charge(price, view.cells["weight"][own], view.amounts[own])
    return total(charges.reshape(len(charges), -1), axis=1)


@once
def known_cost(view: BinaryView) -> Floats:
    return total(
        np.array([_charged(view, p, *cell.place) for cell, p in _prices(view).items()]), axis=0
    )


def _cost_of_misses(view: BinaryView, weight: Floats) -> Floats:
    """Of so many with the typical amount."""
    of_legit, of_fraud = view.typical_amounts[:, LABELLED].T
    typical = np.where(np.isnan(of_fraud), of_legit, of_fraud)
    return charge(_prices(view)[FN], weight, weight * typical)


def _unreported_cost(view: BinaryView) -> Floats:
    return np.where(view.unreported > 0, _cost_of_misses(view, view.unreported), 0)


def squared_costs(view: BinaryView) -> Floats:
    squares = np.zeros(len(view.series))
    for cell, price in _prices(view).items():
        sums = (view.of(cell, name) for name in ("weight2", "weight2_amount", "amount2"))
        squares += squared_charge(price, *sums)
    return squares


@BINARY.figure("money", per_segment=True, rests_on=_PRICED)
def cost(view: BinaryView) -> Floats:
    """The cost of the misses, the false alarms and the catches."""
    return np.where(view.labelled > 0, known_cost(view), np.nan)


@BINARY.figure("flag", rests_on=_PRICED & ~Fact.UNBLOCKED)
def cost_incomplete(view: BinaryView) -> Floats:
    """Whether a cost needed an amount that was missing. The mean of its class stands in for it."""
    missing = np.zeros(len(view.series))
    for cell, price in _prices(view).items():
        missing += bool(price.per_amount) * view.of(cell, "unpriced_events")
    return np.sign(missing)


@BINARY.figure("money", per_segment=True, rests_on=_PRICED & ~Fact.UNBLOCKED)
@once
def cost_bounds(view: BinaryView) -> Interval:
    """With blocked traffic: the least and the most that the cost can be."""
    least, most = (
        known_cost(view) + _charged(view, price, Truth.WITHHELD, FLAGGED)
        for price in definitions.flagged_prices(view.settings.cost)
    )
    misses = _charged(view, _prices(view)[FN], Truth.WITHHELD, PASSED) + _unreported_cost(view)
    return view.if_blocking(least, most + misses)


@BINARY.figure("money", per_segment=True)
def cost_per_event(view: BinaryView) -> Floats:
    """The cost divided by the labelled weight."""
    return ratio(known_cost(view), view.labelled)


@BINARY.figure("money", per_segment=True, rests_on=Fact.DECISIONS & ~Fact.UNBLOCKED)
def cost_per_event_bounds(view: BinaryView) -> Interval:
    """With blocked traffic: the bounds of the cost, over the labelled and the blocked weight."""
    (least, most), weight = cost_bounds(view), view.labelled + view.withheld.sum(axis=1)
    return ratio(least, weight), ratio(most, weight)


@BINARY.figure("money")
def cost_per_event_interval(view: BinaryView) -> Interval:
    """The 95% interval of the cost per event."""
    squares = squared_costs(view)
    weight2 = view.sums["weight2"][:, LABELLED].sum(axis=(1, 2))
    one_miss = _cost_of_misses(view, ratio(weight2, view.labelled))
    lower, upper = view.dispersion().cost_interval(
        known_cost(view), squares, view.labelled, one_miss
    )
    return lower, upper + ratio(_unreported_cost(view), view.labelled)


@BINARY.figure(rests_on=Fact.FRAUDS | Fact.FLAGS | Fact.AMOUNTS)
def amount_recall(view: BinaryView) -> Floats:
    """The share of fraud money that was caught."""
    fraud = view.amounts[:, Truth.FRAUD].sum(axis=2)
    return ratio(fraud[:, FLAGGED], fraud.sum(axis=1))


@BINARY.figure("money", rests_on=_PRICED)
def savings(view: BinaryView) -> Floats:
    """The cost of flagging nothing, less the cost."""
    return _charged(view, _prices(view)[FN], Truth.FRAUD) - cost(view)


def _charged_down_to(view: BinaryView, truth: Truth, price: Price) -> Floats:
    """The cost at one price of the events with a truth that each column of the curve flags."""
    curve = view.curve
    weight = amount = curve.bins("weight", truth)
    if price.per_amount:
        typical = view.typical_amounts[:, truth, None]
        amount = completed_amount(
            curve.bins("amount", truth), curve.bins("unpriced", truth), typical
        )
    return np.cumsum(charge(price, weight, amount), axis=1)


@once
def cost_curve(view: BinaryView) -> Floats:
    """The cost of the labelled events at each column. Those with no score keep their decision."""
    curve, prices, flagged = view.curve, _prices(view), partial(_charged_down_to, view)
    unscored = sum(_charged(view, price, *cell.place, Scored.NO) for cell, price in prices.items())
    spared = flagged(Truth.FRAUD, prices[FN])
    missed = spared[:, -1:] - spared
    scored = missed + flagged(Truth.FRAUD, prices[TP]) + flagged(Truth.LEGIT, prices[FP])
    has_scores = curve.all_fraud + curve.all_legit > 0
    return np.add(scored, np.where(has_scores, unscored, np.nan)[:, None])


@once
def cost_curve_bounds(view: BinaryView) -> Interval:
    """The same, with the least and the most that the withheld events can add."""
    miss, withheld = _prices(view)[FN], Truth.WITHHELD
    least, most = (
        cost_curve(view)
        + _charged_down_to(view, withheld, price)
        + _charged(view, price, withheld, FLAGGED, Scored.NO)[:, None]
        for price in definitions.flagged_prices(view.settings.cost)
    )
    spared = _charged_down_to(view, withheld, miss)
    missed = spared[:, -1] + _charged(view, miss, withheld, PASSED, Scored.NO)
    return least, most + missed[:, None] - spared


@once
def best_column(view: BinaryView) -> Ints:
    """The first of the cheapest columns. Column 0, flagging nothing, where costs are undefined."""
    costs = cost_curve(view)
    tolerance = _TIE * np.abs(costs).max(axis=1, keepdims=True)
    best: Ints = np.argmax(costs <= costs.min(axis=1, keepdims=True) + tolerance, axis=1)
    return best


@once
def _labels_tell(view: BinaryView) -> Bools:
    """Blocked events add the same to every threshold that keeps them flagged, so the best column
    holds unless a higher one, among them, might be better."""
    best = best_column(view)
    stay_flagged = view.withheld[:, PASSED] <= NEGLIGIBLE_BLOCKED * view.of(TP)
    holds = ~view.has_withheld | (stay_flagged & (at(view.curve.stopped, best) == 0))
    told: Bools = holds & ~np.isnan(at(cost_curve(view), best))
    return told


def _at_best(view: BinaryView, values: Floats) -> Floats:
    return np.where(_labels_tell(view), at(values, best_column(view)), np.nan)


@BINARY.figure("number", rests_on=_ADVISED)
def best_threshold(view: BinaryView) -> Floats:
    """The lowest score to flag for the least cost, with what was blocked staying so. Undefined if
    flagging nothing more is best."""
    return _at_best(view, view.curve.lowest)


@BINARY.figure("money", rests_on=Fact.RANKING)
def best_cost(view: BinaryView) -> Floats:
    """The cost at the best threshold."""
    return at(cost_curve(view), best_column(view))


@BINARY.figure("money", rests_on=_ADVISED)
def best_cost_bounds(view: BinaryView) -> Interval:
    """With blocked traffic: the least and the most that the cost at the best threshold can be."""
    ends = cost_curve_bounds(view) if view.has_withheld.any() else (cost_curve(view),) * 2
    return view.if_blocking(*(_at_best(view, end) for end in ends))


@BINARY.figure(rests_on=_ADVISED)
def best_flag_rate(view: BinaryView) -> Floats:
    """The share of scored traffic that the best threshold would flag."""
    return _at_best(view, view.curve.flag_rate)
