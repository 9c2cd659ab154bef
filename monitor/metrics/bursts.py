"""How much less a figure is known because frauds come in bursts: Kish's design effect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from monitor.arrays import Floats, Ints, group_rows, ratio, sum_into
from monitor.config.settings import Config
from monitor.events.batch import Truth
from monitor.events.policy import Policy
from monitor.limits import MAX_MODELS
from monitor.memo import once
from monitor.metrics.cost import charge, squared_charge
from monitor.metrics.definitions import PRECISION, RECALL, Share, prices
from monitor.metrics.intervals import Interval, mean_interval
from monitor.summaries.store import Store
from monitor.summaries.table import Series, Table, between
from monitor.summaries.tables.periods import KEPT
from monitor.summaries.totals import Total
from monitor.time import DAY, HOUR

_MEMORY = KEPT - DAY
"""What the timelines are sure to hold, so that it does not matter when they were last cut."""
_PERIODS = (HOUR, 4 * HOUR, 12 * HOUR)
"""Long enough to hold a burst, and too short for the truth to move much."""
_BEYOND_CHANCE = 5.0
"""Over the root of the number of comparisons: three standard errors of their mean square."""
_LEAST_DAYS = 3
"""Fewer have no median that an odd day leaves alone."""
_ODD_DAY = 3.0
"""Times the median day. What a day has beyond that is a change, not noise."""
_MOST_MEASURED = 10 * MAX_MODELS


class Dispersion(NamedTuple):
    """What the variance of each figure is multiplied by, for each series. 1 without bursts."""

    recall: Floats | float = 1.0
    precision: Floats | float = 1.0
    cost: Floats | float = 1.0
    large_loss: Floats | float = 0.0
    """The typical loss on a recent day of large ones."""

    def cost_interval(
        self, total: Floats, squares: Floats, weight: Floats, one_more: Floats
    ) -> Interval:
        """Bursts leave few independent losses, too few to show a heavy tail of amounts. So the one
        loss more that the upper end allows for is a burst, and the rest of that is large."""
        burst = one_more + (self.cost - 1) * np.fmax(one_more, self.large_loss)
        return mean_interval(total, squares * self.cost, weight, burst)


class _Terms(NamedTuple):
    """A figure as Σharm / Σexposure, by cluster of events."""

    harm: Floats
    exposure: Floats
    harm2: Floats
    others2: Floats | None = None
    """Of a share: the squared weights of the events that did no harm."""

    def variance(self, share: Floats) -> Floats:
        """Of `harm - share * exposure`, if the events were independent."""
        if self.others2 is None:
            return self.harm2
        return (1 - share) ** 2 * self.harm2 + share**2 * self.others2


@dataclass(frozen=True)
class Bursts:
    """Of one model, as its timelines stood. Any thread may ask."""

    config: Config
    model: str
    entities: Total
    periods: Total
    measured: dict[int, Dispersion]
    """By the hash of the rows. Past days seldom change, so it outlives this object."""
    _by_day: dict[int, Dispersion] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store, config: Config, model: str) -> Self:
        totals = store.total("bursts", model), store.total("periods", model)
        return cls(config, model, *totals, _measured(store))

    def dispersion(self, start: int, end: int, series: Sequence[Series] = ()) -> Dispersion:
        """Of the events with `start <= time < end`; by default, of the whole model. It is measured
        on their entities, or on those of the weeks before, or on how the hours have varied."""
        every, whole = self.entities["bursts"], Series(self.model)
        by_hours = self._from_periods(end)
        end = min(end, int(every["time"][-1]) + 1) if every else end
        recent = between(every, end - _MEMORY, end)
        if not (rows := between(recent, start // HOUR * HOUR, end) or recent):
            return by_hours
        factors = np.array(self._from_entities(rows))
        codes = rows.codes[self.model]
        own = factors[:, [codes.get(name, codes[whole]) for name in series or [whole]]]
        own = np.fmax(np.where(np.isnan(own), factors[:, [codes[whole]]], own), 1)
        recall, precision, cost = own if series else own[:, 0]
        return Dispersion(recall, precision, cost, by_hours.large_loss)

    def _from_entities(self, rows: Table) -> list[Floats]:
        """By series: the variance with each entity's events taken as one, over that without."""
        clusters = group_rows([rows["series"], rows["entity"]])
        series = rows["series"][clusters.example]

        def by_series(values: Floats) -> Floats:
            return sum_into((len(rows.series),), series, values)

        def factor(terms: _Terms) -> Floats:
            share = np.zeros(len(series))
            if terms.others2 is not None:
                # That of the other entities, or a huge burst would pass for the usual.
                harm, exposure = (by_series(own)[series] - own for own in terms[:2])
                one = np.nan_to_num(ratio(terms.harm2 + terms.others2, terms.exposure))
                share = np.nan_to_num(ratio(harm + one, exposure + 2 * one))
            residual = terms.harm - share * terms.exposure
            return ratio(by_series(residual**2), by_series(terms.variance(share)))

        return [factor(terms) for terms in self._terms(rows, clusters.sum)]

    def _from_periods(self, end: int) -> Dispersion:
        """From the whole days before the end."""
        if not (every := self.periods["periods"]):
            return Dispersion()
        end = min(end - 1, int(every["time"][-1])) // DAY * DAY
        if end not in self._by_day:
            self._by_day[end] = self._remembered(between(every, end - _MEMORY, end), end - _MEMORY)
        return self._by_day[end]

    def _remembered(self, rows: Table, start: int) -> Dispersion:
        columns = (column.tobytes() for column in (rows.keys | rows.sums).values())
        if not (found := self.measured.get(key := hash((self.model, start, *columns)))):
            if len(self.measured) > _MOST_MEASURED:
                self.measured.clear()
            found = self.measured[key] = self._from_days(rows, start) if rows else Dispersion()
        return found

    def _from_days(self, rows: Table, start: int) -> Dispersion:
        factors = np.ones(3)
        for period in _PERIODS:
            shape, slot = (_MEMORY // DAY, DAY // period), (rows["time"] - start) // period
            *_, cost = terms = self._terms(rows, partial(sum_into, shape, slot))
            seen, pairs = np.transpose([*map(_overdispersion, terms)])
            bursty = (seen - 1) * np.sqrt(pairs) > _BEYOND_CHANCE
            # Beyond an hour, precision and cost also move with the volume of fraud.
            if bursty[0] or (period == HOUR and bursty.any()):
                factors = np.maximum(factors, seen)
        losses = np.sort(np.nan_to_num(ratio(cost.harm2.sum(axis=1), cost.harm.sum(axis=1))))
        # The second worst, so that one outlier leaves no trace.
        return Dispersion._make([*factors, losses[-2]])

    def _terms(self, rows: Table, by_cluster: Callable[[Floats], Floats]) -> list[_Terms]:
        """Of recall, precision and cost."""
        truth = Policy.of(self.config).at_maturity(rows["outcome"] // 2)
        outcome: Ints = 2 * truth + rows["outcome"] % 2
        weight = rows["weight"]

        def of_share(share: Share) -> _Terms:
            hits, others = (outcome == own for own in share)
            sums = (weight * others, weight * (hits | others))
            return _Terms(*map(by_cluster, (*sums, *(rows["weight2"] * o for o in (others, hits)))))

        cost, squares = np.zeros((2, len(rows)))
        for priced, price in prices(self.config.for_model(self.model).cost).items():
            own = rows.take(chosen := outcome == priced)
            cost[chosen] = charge(price, own["weight"], own["amount"])
            squares[chosen] = squared_charge(
                price, own["weight2"], own["weight2_amount"], own["amount2"]
            )
        labelled = weight * (truth <= Truth.FRAUD)
        return [
            of_share(RECALL),
            of_share(PRECISION),
            _Terms(*map(by_cluster, (cost, labelled, squares))),
        ]


@once
def _measured(_: Store) -> dict[int, Dispersion]:
    return {}


def _overdispersion(terms: _Terms) -> tuple[float, float]:
    """From sums by (day, period). Each period is held against the one before, and against its like
    of the day before: bursts show in both, but a daily rhythm or an odd day in only one."""
    return min(_scatter(terms, lag) for lag in (1, terms.harm.shape[1]))


def _scatter(terms: _Terms, lag: int) -> tuple[float, float]:
    """Between periods this far apart, over that of independent events; and on how many pairs."""
    share = ratio(terms.harm.sum(axis=1), terms.exposure.sum(axis=1))[:, None]
    harm, exposure, variance = map(np.ravel, (terms.harm, terms.exposure, terms.variance(share)))
    now, then = exposure[lag:], exposure[:-lag]
    part = ratio(then, (now + then) * (now > 0) * (then > 0))
    seen = (part * harm[lag:] - (1 - part) * harm[:-lag]) ** 2
    expected = part**2 * variance[lag:] + (1 - part) ** 2 * variance[:-lag]
    days = group_rows([np.arange(lag, len(harm)) // terms.harm.shape[1]])
    seen, expected, squares = (days.sum(np.nan_to_num(v)) for v in (seen, expected, expected**2))
    if (some := (expected > 0) & (squares > 0)).sum() < _LEAST_DAYS:
        return 1.0, 0.0
    daily, pairs = seen[some] / expected[some], expected[some] ** 2 / squares[some]
    daily = daily.clip(max=_ODD_DAY * max(np.median(daily), 1))
    return float(np.average(daily, weights=pairs)), float(pairs.sum())
