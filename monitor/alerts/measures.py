"""The figures that alerts watch, each read from sums as harm per unit of exposure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.alerts.detector import View
from monitor.alerts.sequential import LOSS, MEAN, SHARE, Family
from monitor.alerts.timelines import Cells
from monitor.arrays import Bools, Floats, Ints, ratio
from monitor.config.settings import Price, Task
from monitor.events.batch import Outcome
from monitor.metrics.cost import charge, completed_amount, squared_charge, typical_amount
from monitor.metrics.definitions import FALSE_POSITIVE_RATE, RECALL, prices
from monitor.summaries.table import Table
from monitor.time import UNDATED

_ONE, _AMOUNT = Price(fixed=1), Price(per_amount=1)
BINARY = tuple(outcome for outcome in Outcome if outcome < Outcome.ERROR)
FLAGGED = BINARY[1::2]


class Sums(NamedTuple):
    """For each cell. The squares are of each event's share, and 0 where a table has none."""

    harm: Floats
    exposure: Floats
    harm2: Floats
    exposure2: Floats


class Terms(NamedTuple):
    harm: dict[Outcome, Price]
    """What an event of each outcome adds."""
    exposed: tuple[Outcome, ...]

    def as_numbers(self) -> list[list[float]]:
        prices = ([int(outcome), own.fixed, own.per_amount] for outcome, own in self.harm.items())
        return [*sorted(prices), sorted(map(int, self.exposed))]


@dataclass(frozen=True)
class Measure:
    terms: Callable[[View], Terms]
    family: Family = SHARE
    """For a MEAN, the harm is the sum of the margins."""
    tasks: tuple[Task, ...] = ("binary",)
    inverted: bool = False
    """People know it as one minus the share."""
    needs_labels: bool = True
    needs_flagged_labels: bool = False

    def applies(self, view: View) -> bool:
        blind = self.needs_flagged_labels and view.policy.stops_flagged
        return view.timelines.task in self.tasks and not blind

    def closed_until(self, view: View) -> int:
        return view.progress.mature_until if self.needs_labels else view.progress.watermark

    def delay(self, view: View) -> int:
        return (view.progress.maturity or 0) if self.needs_labels else 0

    def left_out(self, view: View) -> list[tuple[int, int]]:
        """Periods that are neither judged nor learned from: ignored, or with lost labels."""
        return view.ignored + view.progress.incomplete(view.model) * self.needs_labels

    def shown(self, harm: float, exposure: float = 1.0) -> float | None:
        if not exposure > 0 or np.isnan(harm):
            return None
        return float(1 - harm / exposure if self.inverted else harm / exposure)

    def harm_of(self, shown: float) -> float:
        return 1 - shown if self.inverted else shown

    def read(self, sums: Cells, view: View) -> Sums:
        """A cell that needs amounts and has none reads as empty."""
        terms = self.terms(view)
        exposed = list(terms.exposed)
        harm, harm2 = _priced(sums, terms.harm)
        if self.family is MEAN:
            harm2 = harm2 * ratio(abs(sums["margin"][exposed].sum(0)), harm)
            harm, harm2 = sums["margin"][exposed].sum(0), np.nan_to_num(harm2)
        parts = harm, sums["weight"][exposed].sum(0), harm2, sums["weight2"][exposed].sum(0)
        known = ~np.isnan(harm)
        return Sums(*parts) if known.all() else Sums(*np.where(known, parts, 0.0))

    def by_period(self, rows: Table, period: int, view: View) -> tuple[Ints, Sums]:
        """The start of each period that has rows, and its sums."""
        rows = rows and rows.take(~within(rows["time"], 1, self.left_out(view)))
        starts, cell = periods_of(rows, period)
        if not rows:
            return starts, Sums(*np.zeros((4, 0)))
        return starts, self.read(Cells(starts.shape, (rows, cell, 1.0)), view)


def within(starts: Ints, length: Ints | int, spans: list[tuple[int, int]]) -> Bools:
    """The periods that have any part in one of the spans."""
    inside = np.zeros(len(starts), bool)
    for start, end in spans:
        inside |= (starts + length > start) & (starts < end)
    return inside


def periods_of(rows: Table, period: int) -> tuple[Ints, Ints]:
    """For rows in order of time: the starts of their periods, and each row's index into them."""
    if not rows:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    number = rows["time"] // period
    first: Bools = np.concatenate([[True], number[1:] != number[:-1]])
    return np.maximum(number[first] * period, UNDATED), np.cumsum(first) - 1


def _priced(sums: Cells, prices: dict[Outcome, Price]) -> tuple[Floats, Floats]:
    weight = sums["weight"]
    harm, harm2, nothing = np.zeros((3, *weight.shape[1:]))
    for outcome, price in prices.items():
        amount = weight2_amount = amount2 = nothing
        weight2 = sums["weight2"][outcome]
        if price.per_amount:
            names = "amount", "weight2_amount", "amount2"
            amount, weight2_amount, amount2 = (sums[name][outcome] for name in names)
            if (unpriced := sums["unpriced"][outcome]).any():
                typical = _typical(sums, outcome)
                unpriced2 = weight2 * ratio(unpriced, weight[outcome])
                amount = completed_amount(amount, unpriced, typical)
                weight2_amount = completed_amount(weight2_amount, unpriced2, typical)
                amount2 = completed_amount(amount2, unpriced2, typical**2)
        harm = harm + charge(price, weight[outcome], amount)
        harm2 = harm2 + squared_charge(price, weight2, weight2_amount, amount2)
    return harm, harm2


def _typical(sums: Cells, outcome: Outcome) -> Floats:
    """Of the cell's events with that outcome; failing those, of all its events."""
    priced = sums["weight"] - sums["unpriced"]
    own = typical_amount(sums["amount"][outcome], priced[outcome])
    return np.where(np.isnan(own), typical_amount(sums["amount"].sum(0), priced.sum(0)), own)


def _counted_as(view: View, *outcomes: Outcome) -> tuple[Outcome, ...]:
    counted = (own for outcome in outcomes for own in view.policy.counted_as(outcome))
    return tuple(own for own in counted if own not in _unknown(view))


def _unknown(view: View) -> tuple[Outcome, ...]:
    """With blocked traffic, alerts watch the best case, in which all of it was fraud."""
    stopped = (Outcome.UNLABELLED_FLAGGED, Outcome.WITHHELD_FLAGGED, Outcome.WITHHELD_PASSED)
    return stopped if view.policy.stops_flagged else ()


def _misses(view: View) -> Terms:
    return Terms({RECALL.others: _ONE}, (*RECALL, *_unknown(view)))


def _cost(view: View) -> Terms:
    priced = prices(view.settings.cost).items()
    harm = {own: price for outcome, price in priced for own in _counted_as(view, outcome)}
    return Terms(harm, (*_misses(view).exposed, *_counted_as(view, *FALSE_POSITIVE_RATE)))


def _false_positives(view: View) -> Terms:
    harm = dict.fromkeys(_counted_as(view, FALSE_POSITIVE_RATE.hits), _ONE)
    return Terms(harm, _counted_as(view, *FALSE_POSITIVE_RATE))


def _price_of_misses(view: View) -> Terms:
    """Less what catching them would have cost."""
    miss, catch = view.settings.cost.false_negative, view.settings.cost.true_positive
    fixed, per_amount = miss.fixed - catch.fixed, miss.per_amount - catch.per_amount
    price = Price(fixed=max(fixed, 0), per_amount=max(per_amount, 0))
    return Terms({Outcome.FN: price}, (Outcome.FN,))


def _price_of_false_alarms(view: View) -> Terms:
    outcomes = _counted_as(view, Outcome.FP)
    return Terms(dict.fromkeys(outcomes, view.settings.cost.false_positive), outcomes)


MISS_PRICE = Measure(_price_of_misses, LOSS)
FALSE_ALARM_PRICE = Measure(_price_of_false_alarms, LOSS)
MISSES = Measure(_misses, tasks=("binary", "multiclass"), inverted=True)
MISS_RATE = Measure(lambda _: Terms({Outcome.FN: _ONE}, BINARY))
FRAUD_MARGINS = Measure(lambda _: Terms({}, tuple(RECALL)), MEAN, needs_flagged_labels=True)
COST = Measure(_cost, LOSS)
FALSE_POSITIVES = Measure(_false_positives, needs_flagged_labels=True)
FLAGS = Measure(lambda _: Terms(dict.fromkeys(FLAGGED, _ONE), BINARY), needs_labels=False)
PASSES = replace(
    FLAGS, terms=lambda _: Terms(dict.fromkeys(BINARY[::2], _ONE), BINARY), inverted=True
)
ERRORS = Measure(lambda _: Terms({Outcome.ERROR: _AMOUNT}, (Outcome.ERROR,)), LOSS, ("regression",))
BIAS = replace(ERRORS, family=MEAN)
