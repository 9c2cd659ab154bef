"""What is normal for a figure in each column: its level, its cycles, and its noise.

Noise has two parts. Events come in *bursts*, which multiply the variance of any sum by a constant,
and show from one hour to the next. The level itself *wobbles* from day to day, which no volume
averages away, and which shows in how far each new day lies from what was expected of it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import field

from monitor.alerts.sequential import DECISIVE, MEAN, SHARE, Family
from monitor.alerts.timelines import CANARY, NEVER, TOTAL
from monitor.arrays import Array, Floats, Ints, quotient
from monitor.state.cache import Cache
from monitor.time import DAY, HOUR

_ANCHORED_DAYS, _ROLLING_DAYS = 56, 28
"""A level that must not absorb a decay is fixed after the first. Another forgets at the second."""
_IMPROVEMENT_DAYS = 21
"""A shorter one may be a fault that is yet to be mended, or a wave of easy fraud."""
USUAL_BURST, _PRIOR_WORTH = 3.0, 6
"""Until noise is measured it is taken to be usual, and that is worth so many hours or days."""
PERSISTENCE = 1.5
"""Wobble carries over from one day to the next, so it averages out this much more slowly."""
_SPILL = 1.5
"""Some bursts run on into the next hour, so that neighbours show too little of them."""
_SEGMENT_SPREAD = 0.7
"""The step by which a segment is expected to differ from the total."""
_BEYOND_WOBBLE = 8
"""No wobble comes even halfway to a step of so many times its own size."""
_ENOUGH = 20
_LOGISTIC = 1.7
"""The step in log-odds that matches one standard deviation of a normal."""


@dataclass(frozen=True)
class Change:
    """What counts as one."""

    least: float = 0.1
    """As a step, which for a loss or a rare share is a part of its level,"""
    points: float = 0.0
    """and in the figure's own unit."""
    wobble: float = 0.1
    """The usual step from day to day, until it has been measured."""
    either_way: bool = False
    rolls: bool = False
    """The baseline follows the stream. Otherwise it follows only lasting improvements."""
    crowds: bool = False
    """An hour with far more events than usual counts for less: it may be one card's doing."""


class Periods(NamedTuple):
    starts: Ints
    lengths: Ints
    harm: Floats
    """By period and column."""
    exposure: Floats
    unit: Floats
    """Of the total: the size of one event's harm, weighted by that size,"""
    weight: Floats
    """the same for its exposure,"""
    factor: Floats
    """and what its harm is to be multiplied by."""

    def take(self, rows: Array | slice) -> "Periods":
        return Periods(*(column[rows] for column in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Normal:
    """A fitted baseline. Arrays are by column."""

    family: Family
    scale: float
    """What a mean is divided by, so that its steps compare with those of log-odds."""
    rate: Floats
    known: Floats
    """The exposure that the rate rests on. 0 where that is too little to judge by."""
    burst: float
    wobble: Floats
    """The variance of its step."""
    daily: Floats
    """The exposure of a usual day."""
    cycles: Floats
    """A step for each hour of the day, and then for each day of the week."""
    fields: Floats
    """By column and segment field: 1 for those that make up the mix."""

    @cached_property
    def variance(self) -> Floats:
        """For each unit of exposure, were there neither bursts nor wobble."""
        return np.asarray(self.scale * self.family.variance(self.rate))

    @cached_property
    def dispersion(self) -> Floats:
        return self.burst + self.wobble * self.variance * self.daily

    @cached_property
    def error(self) -> Floats:
        """Of the level, as a step. One that rests on a few bursts is less sure than it looks."""
        variance = quotient(self.dispersion, self.known * self.variance, 1.0)
        return np.minimum(np.sqrt(variance) * (1 + 2 * variance), 4)

    def levels(self, periods: Periods) -> Floats:
        """What is to be expected of each period and column, given its hour, its day and its mix."""
        link, starts, own = self.family.link, periods.starts, self.rate / self.scale
        hour = self.cycles[starts // HOUR % 24] * (periods.lengths == HOUR)
        levels: Floats = link(own) + (hour + self.cycles[24 + starts // DAY % 7])[:, None]
        if not self.fields.size:
            return levels
        sums = periods.exposure * own @ self.fields, periods.exposure @ self.fields
        by_field = link(quotient(*sums, own[TOTAL])) - link(own[TOTAL])
        # Only each field's own sums are known, so the one that explains most stands for all.
        most = np.take_along_axis(by_field, np.abs(by_field).argmax(axis=1)[:, None], 1)
        levels += most - by_field @ self.fields.T
        return levels

    def expected(self, periods: Periods) -> Floats:
        return np.asarray(self.scale * self.family.mean(self.levels(periods)) * periods.exposure)

    def ratios(self, periods: Periods, sizes: Floats, least: float, points: float) -> Floats:
        """By period, column and size: the log-likelihood ratio of a change to none."""
        family, side, levels = self.family, np.sign(sizes), self.levels(periods)[..., None]
        # A baseline is only an estimate, so it moves a standard error towards the change.
        even = self.scale * family.even(levels + side * self.error[:, None], sizes)
        usual = family.mean(levels)
        margin = np.maximum(points, least * self.scale * family.variance(usual))
        even = side * np.maximum(side * even, side * self.scale * usual + margin)
        # Wobble weighs more where traffic has outgrown even the baseline's peak.
        daily = np.maximum(
            self.daily, periods.exposure * np.maximum(DAY / 3 / periods.lengths, 1)[:, None]
        )
        dispersion = (self.burst + self.wobble * self.variance * daily)[..., None]
        plain = sizes**2 > _BEYOND_WOBBLE**2 * self.wobble[:, None]
        dispersion = np.where(plain, np.minimum(dispersion, 2 * self.burst), dispersion)
        ratios = sizes * (periods.harm[..., None] - periods.exposure[..., None] * even) / dispersion
        return np.where(self.known[:, None] > 0, ratios.clip(-DECISIVE, DECISIVE), -DECISIVE)


def _zeros(*shape: int) -> Floats:
    return field(default_factory=lambda: np.zeros(shape))


class Baseline(Cache):
    level: Floats = _zeros(3, 0)
    """By column: harm, exposure and days."""
    noise: Floats = _zeros(4, 0)
    """By column: the days' squared residuals, their plain variance, their exposure and number."""
    cycles: Floats = _zeros(2, 31)
    """Harm and exposure."""
    bursts: Floats = _zeros(2)
    """The variance for each unit of exposure that neighbouring hours show, and how many did."""
    sizes: Floats = _zeros(4)
    """Of the hours: the mean `unit` and `weight`, and a high `unit` and exposure."""
    better_days: int = 0

    def tamed(self, hours: Periods, days_until: int, family: Family, change: Change) -> Periods:
        """With a freak loss and a crowded hour cut down to size, and by day before `days_until`."""
        _, weight, large, busy = self.sizes
        harm, exposure = np.abs(hours.harm[:, TOTAL]), hours.exposure[:, TOTAL]
        cut = np.minimum(quotient(1.5 * large, hours.unit, 1.0), 1) if large else np.ones(len(harm))
        trust = np.minimum(quotient(2 * busy + 15 * weight, exposure, 1.0), 1) ** (
            3 * change.crowds
        )
        trust, cut = (trust * cut, np.ones(len(cut))) if family is SHARE else (trust, cut)
        by_day = hours.starts < days_until
        starts = np.where(by_day, hours.starts // DAY * DAY, hours.starts)
        first = np.flatnonzero(np.diff(starts, prepend=starts[:1] - 1))
        parts = harm * cut * hours.factor, harm, hours.harm, hours.exposure
        kept, whole, harm, exposure = (np.add.reduceat(part, first) for part in parts)
        trust = np.minimum.reduceat(trust, first)[:, None]
        return hours.take(first)._replace(
            starts=starts[first],
            lengths=np.where(by_day, DAY, hours.lengths)[first],
            harm=harm * trust * quotient(kept, whole, 1.0)[:, None],
            exposure=exposure * trust,
        )

    def learn(self, hours: Periods, family: Family, change: Change, fields: Floats) -> Floats:
        """From whole days. Returns, by column, the factors on the old level and on the new days."""
        known = self.fit(family, change, fields)
        self._learn_sizes(hours.take(hours.exposure[:, TOTAL] > 0))
        days = self.tamed(hours, NEVER, family, change)
        harm, exposure, count = days.harm.sum(0), days.exposure.sum(0), (days.exposure > 0).sum(0)
        rolled = np.maximum(1 - count / _ROLLING_DAYS, 0)
        keep, add = np.ones(len(count)), self.level[2] < _ANCHORED_DAYS
        if change.rolls:
            keep, add = np.where(self.level[2] < _ROLLING_DAYS, 1, rolled), np.ones(len(count))
        if known:
            residuals = days.harm - known.expected(days)
            plain = days.exposure * known.variance * (1 + quotient(days.exposure, known.known))
            noise = np.sqrt(known.dispersion[TOTAL] * plain[:, TOTAL].sum())
            least = change.least * known.variance[TOTAL] * exposure[TOTAL]
            if not change.rolls and -residuals[:, TOTAL].sum() > max(3 * noise, least):
                self.better_days += count[TOTAL]
                if self.better_days < _IMPROVEMENT_DAYS:
                    return np.array([keep, 0 * keep])
                keep, add = 0 * keep, keep
            else:
                # A day with an accident in it must not blind the months after it.
                squares = np.minimum(residuals**2, 9 * known.dispersion * plain).sum(0)
                new = np.array([squares, plain.sum(0), exposure, count]) * (known.known > 0)
                self.noise = (1 - count / (2 * _ANCHORED_DAYS)) * self.noise + new
        self.better_days = 0
        self.level = keep * self.level + add * np.array([harm, exposure, count])
        if (hours.lengths == HOUR).all():
            hours = self.tamed(hours, -NEVER, family, change)
            self._learn_hours(hours, rolled[TOTAL])
        return np.array([keep, add])

    def _learn_sizes(self, hours: Periods) -> None:
        harm, exposure = np.abs(hours.harm[:, TOTAL]), hours.exposure[:, TOTAL]
        weight = hours.weight @ exposure / exposure.sum()
        large = np.quantile(hours.unit[harm > 0], 0.9) if harm.any() else 0.0
        unit = quotient(
            np.minimum(hours.unit, 1.5 * large) @ np.minimum(harm, _high(harm)),
            np.minimum(harm, _high(harm)).sum(),
        )
        new, days = np.array([unit, weight, large, _high(exposure)]), hours.lengths.sum() / DAY
        share = days / (days + min(self.level[2, TOTAL], 7))
        self.sizes = self.sizes + np.where(self.sizes > 0, share * (new > 0), 1) * (
            new - self.sizes
        )

    def _learn_hours(self, hours: Periods, keep: float) -> None:
        hours = hours.take(hours.exposure[:, TOTAL] > 0)
        harm, exposure = hours.harm[:, TOTAL], hours.exposure[:, TOTAL]
        slots = np.r_[hours.starts // HOUR % 24, 24 + hours.starts // DAY % 7]
        new = [np.bincount(slots, np.tile(own, 2), 31) for own in (harm, exposure)]
        self.cycles = np.sqrt(keep) * self.cycles + new
        # Neighbours share their place in any cycle, and nearly any change. The busier hours count
        # for more, as they hold the large bursts.
        size = 1 / (1 / exposure[1:] + 1 / exposure[:-1])
        if len(steps := np.diff(harm / exposure) ** 2 * size):
            mean = np.average(np.minimum(steps, 10 * _high(steps) or np.inf), weights=size)
            pairs = min(len(steps), 2 * int(np.count_nonzero(steps)))  # No harm shows no bursts.
            self.bursts = keep * self.bursts + [mean * pairs, pairs]

    def fit(self, family: Family, change: Change, fields: Floats) -> Normal | None:
        """None until there is enough to go by."""
        self.level, self.noise = widened(self.level, len(fields)), widened(self.noise, len(fields))
        (harm, exposure, days), (unit, weight, _, _) = self.level.copy(), self.sizes
        if not exposure[TOTAL] > _ENOUGH * weight:
            return None
        if self.cycles.any():
            # A canary is held against the versions beside it.
            harm[CANARY], exposure[CANARY], days[CANARY] = self.level[:, TOTAL] - self.level[
                :, CANARY
            ] * [1, 1, 0]
        unit = unit or weight * (family is SHARE)
        mean = (harm[TOTAL] + unit / 2 * (family is not MEAN)) / (
            exposure[TOTAL] + unit * (family is SHARE)
        )
        spread = quotient(*self.bursts)
        scale = np.sqrt(spread / weight) / _LOGISTIC if family is MEAN else 1.0
        variance = scale * family.variance(mean)
        if not variance > 0:
            return None
        # Independent events would have this much, whether harm or exposure has the larger weights.
        plain = (
            (unit * (1 - 2 * mean) + mean * weight) / (1 - mean)
            if family is SHARE
            else abs(unit - mean * weight)
        )
        plain = (
            spread / variance
            if family is MEAN
            else max(plain, min(unit, weight) * (family is SHARE))
        )
        usual = plain * (1 if family is MEAN else USUAL_BURST)
        burst = plain + _SPILL * max(blended(spread / variance, self.bursts[1], usual) - plain, 0)
        # A mean has no plain variance to fall back on while few hours have shown its own.
        burst *= 1 + (family is MEAN) * _ENOUGH / max(self.bursts[1], 1)
        # Each segment's rate starts from the total's, as if that had been seen in it for a while.
        prior = burst / variance / _SEGMENT_SPREAD**2 if self.cycles.any() else unit
        rate = (harm + prior * mean) / (exposure + prior)
        variances = scale * family.variance(rate)
        squares, plains, recent, count = self.noise
        daily = (recent + quotient(exposure, days)) / (count + 1)
        information = np.maximum(daily * variances, 1e-300)
        dispersion = blended(
            quotient(squares, plains), count, burst + change.wobble**2 * information
        )
        wobble = PERSISTENCE * np.maximum(dispersion - burst, 0) / information
        if self.cycles.any():
            wobble[CANARY], daily[CANARY] = wobble[TOTAL], daily[TOTAL] / 10
        sums, slots = self.cycles
        noise = np.repeat([burst, dispersion[TOTAL]], [24, 7]) * variance
        parts = (
            _cycle(sums[s], slots[s], noise[s], family, scale) for s in (slice(24), slice(24, 31))
        )
        known = (exposure + prior) * (exposure > _ENOUGH * weight)
        return Normal(
            family,
            scale,
            rate,
            known,
            float(burst),
            wobble,
            daily,
            np.concatenate([*parts]),
            fields,
        )

    def move(self, step: float, family: Family) -> None:
        """As if the level had been so much higher."""
        harm, exposure, _ = self.level
        harm[:] = family.mean(family.link(quotient(harm, exposure)) + step) * exposure


def widened(sums: Floats, columns: int) -> Floats:
    more = columns - sums.shape[-1]
    return np.concatenate([sums, np.zeros((*sums.shape[:-1], more))], axis=-1) if more else sums


def _high(values: Floats) -> float:
    return float(np.sort(values)[len(values) * 9 // 10])


def blended(measured: Any, count: Any, usual: Any) -> Any:
    return (count * measured + _PRIOR_WORTH * usual) / (count + _PRIOR_WORTH)


def _cycle(harm: Floats, exposure: Floats, noise: Floats, family: Family, scale: float) -> Floats:
    """Each slot's step, shrunk as far as noise could explain it (empirical Bayes)."""
    mean = quotient(harm.sum(), exposure.sum())
    excess, noise = quotient(harm, exposure, float(mean)) - mean, quotient(noise, exposure)
    spread = np.maximum(quotient((excess**2 - noise) @ exposure, exposure.sum()), 0)
    shrunk = mean + excess * quotient(spread, spread + noise)
    steps: Floats = family.link(shrunk / scale) - family.link(mean / scale)
    return steps
