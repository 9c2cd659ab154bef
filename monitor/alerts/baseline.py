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
_FREAK = 1.5
"""An hour's losses count as at most so many times the size that is high for an hour."""
_ACCIDENT = 3
"""A day counts towards the noise as at most so many standard deviations off."""
_FEWEST_EVENTS = 20
_FEW_HOURS = 20
"""A mean's noise is doubled while it has been measured on only so many."""
_BUSY_HOURS, _BUSY_EVENTS = 2, 15
"""An hour is crowded beyond so many busy ones, and so many events more."""
_PEAK = DAY // 3
"""A day's traffic is taken to come within this time."""
_BEYOND_NOISE = 3
"""Standard deviations by which days have to be better to count as an improvement."""
_LARGEST_STEP = 10
"""A squared step between two hours counts as at most so many times the ninth decile of such."""
_CANARY_SHARE = 0.1
"""A canary is taken to get this share of the traffic."""
_LARGEST_ERROR = 4
"""A level's error is cut off here, at over twice the largest step that is looked for."""
_LOGISTIC = 1.7
"""The step in log-odds that matches one standard deviation of a normal."""
_SLOTS = np.c_[np.tile(np.eye(24), (7, 1)), np.eye(7).repeat(24, axis=0)]
"""Each hour of the week has two: its hour of the day, and its day of the week."""
_CYCLES = np.eye(2).repeat([24, 7], axis=0)
"""By slot: which of the two cycles it is in."""


@dataclass(frozen=True)
class EffectSize:
    """How large a change has to be to count, and how its baseline is learned."""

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


class Hours(NamedTuple):
    """As they were read, before outliers are cut. Scores are read by the day."""

    starts: Ints
    lengths: Ints
    harm: Floats
    exposure: Floats
    unit: Floats
    """Of the total: the size of one event's harm, weighted by that size,"""
    weight: Floats
    """the same for its exposure,"""
    factor: Floats
    """and what its harm is to be multiplied by."""

    def take(self, rows: Array | slice) -> "Hours":
        return Hours(*[column[rows] for column in self])  # type: ignore[arg-type]


@dataclass(frozen=True)
class FittedBaseline:
    """Arrays are by column: the total, the canary, and then each segment."""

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
        return np.minimum(np.sqrt(variance) * (1 + 2 * variance), _LARGEST_ERROR)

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
        most = by_field[np.arange(len(starts)), np.abs(by_field).argmax(axis=1)]
        levels += most[:, None] - by_field @ self.fields.T
        return levels

    def expected(self, periods: Periods) -> Floats:
        return np.asarray(self.scale * self.family.mean(self.levels(periods)) * periods.exposure)

    def ratios(self, periods: Periods, sizes: Floats, least: float, points: float) -> Floats:
        """By period, column and size: the log-likelihood ratio of a change to none."""
        family, sizes, levels = self.family, sizes[:, None, None], self.levels(periods)
        side, usual = np.sign(sizes), family.mean(levels)
        # A baseline is only an estimate, so it moves a standard error towards the change.
        even = family.even(levels + side * self.error, sizes) - usual
        margin = np.maximum(points, least * self.scale * family.variance(usual))
        even = self.scale * usual + side * np.maximum(side * self.scale * even, margin)
        # Wobble weighs more where traffic has outgrown even the baseline's peak.
        peak = periods.exposure * np.maximum(_PEAK / periods.lengths, 1)[:, None]
        dispersion = self.burst + self.wobble * self.variance * np.maximum(self.daily, peak)
        plain = sizes**2 > _BEYOND_WOBBLE**2 * self.wobble
        dispersion = np.minimum(dispersion, np.where(plain, 2 * self.burst, np.inf))
        ratios: Floats = sizes * (periods.harm - periods.exposure * even) / dispersion
        ratios[..., self.known <= 0] = -DECISIVE
        return ratios.clip(-DECISIVE, DECISIVE).transpose(1, 2, 0)


def _zeros(*shape: int) -> Floats:
    return field(default_factory=lambda: np.zeros(shape))


class DriftBaseline(Cache):
    level: Floats = _zeros(3, 0)
    """By column: harm, exposure and days."""
    noise: Floats = _zeros(4, 0)
    """By column: the days' squared residuals, their plain variance, their exposure and number."""
    cycles: Floats = _zeros(2, len(_CYCLES))
    """Harm and exposure."""
    bursts: Floats = _zeros(2)
    """The variance for each unit of exposure that neighbouring hours show, and how many did."""
    sizes: Floats = _zeros(4)
    """Of the hours: the mean `unit` and `weight`, and a high `unit` and exposure."""
    better_days: int = 0

    def winsorized(
        self, hours: Hours, days_until: int, family: Family, effect: EffectSize
    ) -> Periods:
        """With a freak loss and a crowded hour cut down to size, and by day before `days_until`."""
        _, weight, large, busy = self.sizes.tolist()
        starts, lengths, harm, exposure, unit, _, factor = hours
        cut = _FREAK * large / np.maximum(unit, _FREAK * large) if large else np.ones(len(starts))
        trust, factor = (cut, factor) if family is SHARE else (np.ones(len(cut)), cut * factor)
        if effect.crowds:
            crowded = quotient(_BUSY_HOURS * busy + _BUSY_EVENTS * weight, exposure[:, TOTAL], 1.0)
            # So steeply that the more crowded an hour is, the less it counts in all.
            trust = trust * np.minimum(crowded, 1) ** 3
        if len(starts) and starts[0] < days_until:
            starts = np.where(starts < days_until, starts // DAY * DAY, starts)
            first = np.flatnonzero(starts != np.append(NEVER, starts[:-1]))
            size = np.abs(harm[:, TOTAL])
            parts = size * factor, size, harm, exposure
            kept, whole, harm, exposure = (np.add.reduceat(part, first) for part in parts)
            trust, factor = np.minimum.reduceat(trust, first), quotient(kept, whole, 1.0)
            starts, lengths = starts[first], np.where(starts < days_until, DAY, lengths)[first]
        return Periods(starts, lengths, harm * (trust * factor)[:, None], exposure * trust[:, None])

    def learn(
        self, hours: Hours, family: Family, effect: EffectSize, known: FittedBaseline | None
    ) -> Floats:
        """From whole days, given its fit so far. Returns, by column, the factors on the old level
        and on the new days."""
        self._learn_sizes(hours)
        days = self.winsorized(hours, NEVER, family, effect)
        harm, exposure, count = days.harm.sum(0), days.exposure.sum(0), (days.exposure > 0).sum(0)
        rolled = np.maximum(1 - count / _ROLLING_DAYS, 0)
        keep, add = np.ones(len(count)), self.level[2] < _ANCHORED_DAYS
        if effect.rolls:
            keep, add = np.where(self.level[2] < _ROLLING_DAYS, 1, rolled), np.ones(len(count))
        if known:
            residuals = days.harm - known.expected(days)
            plain = days.exposure * known.variance * (1 + quotient(days.exposure, known.known))
            noise = np.sqrt(known.dispersion[TOTAL] * plain[:, TOTAL].sum())
            least = effect.least * known.variance[TOTAL] * exposure[TOTAL]
            if not effect.rolls and -residuals[:, TOTAL].sum() > max(_BEYOND_NOISE * noise, least):
                self.better_days += count[TOTAL]
                if self.better_days < _IMPROVEMENT_DAYS:
                    return np.array([keep, 0 * keep])
                keep, add = 0 * keep, keep
            else:
                # A day with an accident in it must not blind the months after it.
                squares = np.minimum(residuals**2, _ACCIDENT**2 * known.dispersion * plain).sum(0)
                new = np.array([squares, plain.sum(0), exposure, count]) * (known.known > 0)
                self.noise = (1 - count / (2 * _ANCHORED_DAYS)) * self.noise + new
        self.better_days = 0
        self.level = keep * self.level + add * np.array([harm, exposure, count])
        if hours.lengths[0] == HOUR:
            self._learn_hours(self.winsorized(hours, -NEVER, family, effect), rolled[TOTAL])
        return np.array([keep, add])

    def _learn_sizes(self, hours: Hours) -> None:
        some = hours.exposure[:, TOTAL] > 0
        harm, exposure = np.abs(hours.harm[:, TOTAL][some]), hours.exposure[:, TOTAL][some]
        unit = large = 0.0
        if len(units := np.sort(hours.unit[some][harm > 0])):
            large = float(np.interp(0.9 * (len(units) - 1), np.arange(len(units)), units))
        if size := (harm := np.minimum(harm, _high(harm))).sum():
            unit = np.minimum(hours.unit[some], _FREAK * large) @ harm / size
        new = unit, hours.weight[some] @ exposure / exposure.sum(), large, _high(exposure)
        days = len(exposure) * int(hours.lengths[0]) / DAY
        share = days / (days + min(self.level[2, TOTAL], 7))
        pairs = zip(self.sizes.tolist(), new, strict=True)
        self.sizes = np.array([a + share * (b > 0) * (b - a) if a > 0 else b for a, b in pairs])

    def _learn_hours(self, hours: Periods, keep: float) -> None:
        some = hours.exposure[:, TOTAL] > 0
        harm, exposure = hours.harm[:, TOTAL][some], hours.exposure[:, TOTAL][some]
        of_week = hours.starts[some] // HOUR % len(_SLOTS)
        new = np.array([np.bincount(of_week, own, len(_SLOTS)) for own in (harm, exposure)])
        self.cycles = keep**0.5 * self.cycles + new @ _SLOTS
        # Neighbours share their place in any cycle, and nearly any change. The busier hours count
        # for more, as they hold the large bursts.
        rate, size = harm / exposure, 1 / (1 / exposure[1:] + 1 / exposure[:-1])
        if len(steps := (rate[1:] - rate[:-1]) ** 2 * size):
            mean = np.minimum(steps, _LARGEST_STEP * _high(steps) or np.inf) @ size / size.sum()
            pairs = min(len(steps), 2 * int(np.count_nonzero(steps)))  # No harm shows no bursts.
            self.bursts = keep * self.bursts + [mean * pairs, pairs]

    def fit(self, family: Family, effect: EffectSize, fields: Floats) -> FittedBaseline | None:
        """None until there is enough to go by."""
        self.level, self.noise = widened(self.level, len(fields)), widened(self.noise, len(fields))
        level, (unit, weight, _, _) = self.level.copy(), self.sizes
        harm, exposure, days = level
        if not exposure[TOTAL] > _FEWEST_EVENTS * weight:
            return None
        if hourly := self.cycles.any():
            # A canary is held against the versions beside it.
            level[:, CANARY] = level[:, TOTAL] - level[:, CANARY] * [1, 1, 0]
        unit = unit or weight * (family is SHARE)
        mean = (harm[TOTAL] + unit / 2 * (family is not MEAN)) / (
            exposure[TOTAL] + unit * (family is SHARE)
        )
        spread = self.bursts[0] / (self.bursts[1] or np.inf)
        scale = np.sqrt(spread / weight) / _LOGISTIC if family is MEAN else 1.0
        variance = scale * family.variance(mean)
        if not variance > 0:
            return None
        # Independent events would have this much, whether harm or exposure has the larger weights.
        if family is SHARE:
            plain = max((unit * (1 - 2 * mean) + mean * weight) / (1 - mean), min(unit, weight))
        else:
            plain = spread / variance if family is MEAN else abs(unit - mean * weight)
        usual = plain * (1 if family is MEAN else USUAL_BURST)
        burst = plain + _SPILL * max(blended(spread / variance, self.bursts[1], usual) - plain, 0)
        # A mean has no plain variance to fall back on while few hours have shown its own.
        burst *= 1 + (family is MEAN) * _FEW_HOURS / max(self.bursts[1], 1)
        # Each segment's rate starts from the total's, as if that had been seen in it for a while.
        prior = burst / variance / _SEGMENT_SPREAD**2 if hourly else unit
        rate = (harm + prior * mean) / (exposure + prior)
        variances = scale * family.variance(rate)
        squares, plains, recent, count = self.noise
        daily = (recent + quotient(exposure, days)) / (count + 1)
        information = np.maximum(daily * variances, 1e-300)
        dispersion = blended(
            quotient(squares, plains), count, burst + effect.wobble**2 * information
        )
        wobble = PERSISTENCE * np.maximum(dispersion - burst, 0) / information
        if hourly:
            wobble[CANARY], daily[CANARY] = wobble[TOTAL], daily[TOTAL] * _CANARY_SHARE
        noise = _CYCLES @ [burst * variance, dispersion[TOTAL] * variance]
        cycles = _steps(self.cycles, noise, family, scale) if hourly else np.zeros(len(_CYCLES))
        known = (exposure + prior) * (exposure > _FEWEST_EVENTS * weight)
        return FittedBaseline(
            family, scale, rate, known, float(burst), wobble, daily, cycles, fields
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


def _steps(cycles: Floats, noise: Floats, family: Family, scale: float) -> Floats:
    """Each slot's step in its cycle, shrunk as far as noise could explain it (empirical Bayes)."""
    exposure = cycles[1]
    harm, whole = cycles.sum(axis=1) / 2  # Every hour is in both cycles.
    mean = harm / whole
    excess, noise = quotient(np.array([cycles[0] - mean * exposure, noise]), exposure)
    spread = _CYCLES @ np.maximum((excess**2 - noise) * exposure @ _CYCLES / whole, 0)
    shrunk = mean + excess * quotient(spread, spread + noise)
    steps: Floats = family.link(shrunk / scale) - family.link(mean / scale)
    return steps
