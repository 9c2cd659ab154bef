"""Young cohorts against older ones as they stood at the same label age.

That needs no delay curve, so it works before any cohort has matured. Rows are a triangle's,
youngest first. A run is its rows below some number, and the rows from there on are its reference.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.alerts.baseline import PERSISTENCE, USUAL_BURST, EffectSize, blended
from monitor.alerts.drifts import LEAST_WORLD_COST
from monitor.alerts.sequential import SIZES
from monitor.arrays import Bools, Floats, Ints, quotient, ratio, sum_into
from monitor.labels.stream import Stream, by_phase
from monitor.time import DAY

_MOST_FROM_COHORT = 4.0
"""Evidence. One card's frauds are all in one cohort."""
_USUAL_WOBBLE = EffectSize().wobble
_PRIOR = 0.5
"""Labels added to a reference, so that one with no miss yet does not make a miss impossible."""


@dataclass(frozen=True)
class Runs:
    """Arrays are by run and row, and rows outside a run have no `trust`."""

    harm: Floats
    base: Floats
    rate: Floats
    """The harm per base that the reference had at the row's age."""
    trust: Floats
    """One over the dispersion, the reference's own error included."""
    is_share: bool

    @property
    def sizes(self) -> Floats:
        return SIZES if self.is_share else SIZES[SIZES > LEAST_WORLD_COST]

    def evidence(self, size: float | Floats) -> Floats:
        """By size, run and row: the log-likelihood ratio of a change to none."""
        size = np.reshape(size, (-1, 1, 1))
        growth = self.rate * np.expm1(size)
        due = self.base * (np.log1p(growth) if self.is_share else growth)
        evidence: Floats = np.minimum(self.trust * (size * self.harm - due), _MOST_FROM_COHORT)
        return evidence

    def mixed(self, rows: slice = slice(None)) -> Floats:
        """By run: the evidence for a change of any size, in those of its rows."""
        by_size = self.evidence(self.sizes)[..., rows].sum(axis=-1)
        mixed: Floats = np.logaddexp.reduce(by_size) - np.log(len(self.sizes))
        return mixed


@dataclass(frozen=True)
class Comparison:
    harm: Stream
    other: Stream
    """The catches, for a share. Otherwise the weight of all predictions."""
    is_share: bool
    normal: Bools
    """The rows that may serve as a reference."""
    period: int
    """Only rows a multiple of this apart are compared."""
    files: Bools | None = None
    """By row and lag, where labels come in rare files: one had just come. Only then are cohorts
    of equal age alike."""

    @property
    def _rows_a_day(self) -> int:
        return max(DAY // self.harm.step, 1)

    def runs(self, lengths: Ints) -> Runs:
        rows = np.arange(lengths.max())
        ends = lengths[:, None]
        older = ends + (rows - ends) % self.period, self.harm.age[rows]
        usual_harm, usual_base = (sums[older] for sums in self._references)
        prior = _PRIOR * self._harm_unit
        rate = quotient(usual_harm + prior, usual_base + 2 * prior * self.is_share)
        harm, base = self.harm.latest[rows], self._base[rows, -1]
        counted = (rows < ends) & (usual_base > 0)
        variance = self._variance(rate, base) * counted
        wobble = PERSISTENCE * self._wobble * self._rows_a_day * variance
        trust = counted / (self._unit(rate) + wobble)
        # The rows of a run share one reference, so its error does not average out over them.
        information = variance * trust
        total = information.sum(axis=1)
        sharing = np.fmax(ratio(total**2, np.square(information).sum(axis=1)) / self.period, 1)
        relative = ratio((information * quotient(base, usual_base)).sum(axis=1), total)
        trust /= 1 + np.nan_to_num(sharing * relative)[:, None]
        return Runs(harm, base, rate, trust, self.is_share)

    def factor(self, length: int) -> float:
        """How many times the odds of a miss, or the cost, have grown (Mantel and Haenszel)."""
        run = self.runs(np.array([length]))
        rate, trust = run.rate[0], run.trust[0]
        if not self.is_share:
            return float(ratio(trust @ run.harm, trust @ (run.base * rate)))
        # With nothing caught the odds are infinite, and recall is 0.
        against = trust @ ((run.base - run.harm) * rate)
        return float(trust @ (run.harm * (1 - rate)) / against) if against > 0 else np.inf

    @cached_property
    def _base(self) -> Floats:
        return self.other.known + self.harm.known if self.is_share else self.other.known

    @cached_property
    def _references(self) -> list[Floats]:
        """Harm and base by row and lag, summed over its phase's normal rows from it on."""
        beyond = np.zeros((self.period, self._base.shape[1]))
        counts, references = self.normal[:, None] & (self.files is None or self.files), []
        for known in self.harm.known, self._base:
            cycles = by_phase(np.concatenate([known * counts, beyond]), self.period)
            references.append(cycles[::-1].cumsum(axis=0)[::-1].reshape(-1, known.shape[1]))
        return references

    def _variance(self, rate: Floats, base: Floats) -> Floats:
        return base * rate * (1 - rate * self.is_share)

    @cached_property
    def _harm_unit(self) -> float:
        """A file's labels all come together, which says nothing of a card's."""
        return (
            self.harm.unit
            if self.files is None
            else min(self.harm.unit, USUAL_BURST * self.harm.typical)
        )

    def _unit(self, rate: Floats) -> Floats:
        of_catches = rate * self.is_share
        unit: Floats = (1 - of_catches) * self._harm_unit
        return unit + of_catches * self.other.unit if self.is_share else unit

    @cached_property
    def _wobble(self) -> float:
        """The variance from day to day that chance does not explain, relative to the rate: from
        how far each normal cohort is from those before it."""
        rows = np.flatnonzero(
            self.normal & (self.harm.age >= self.harm.age[self.normal].mean() / 2)
        )
        usual_harm, usual_base = (
            sums[rows + self.period, self.harm.age[rows]] for sums in self._references
        )
        rate, base = quotient(usual_harm, usual_base), self._base[rows, -1] * (usual_harm > 0)
        variance = self._variance(rate, base)
        widened = variance * (1 + quotient(base, usual_base))
        parts = (
            (self.harm.latest[rows] - rate * base) * (base > 0),
            self._unit(rate) * widened,
            variance,
            widened,
        )
        day = rows // self._rows_a_day
        residual, chance, variance, widened = (sum_into((day[-1] + 1,), day, own) for own in parts)
        # A change that has begun must not pass for noise.
        squares = np.minimum(residual**2, 9 * (chance + _USUAL_WOBBLE**2 * variance * widened))
        measured = np.fmax(ratio(np.sum(squares - chance), variance @ widened), 0)
        # A variance from few days is often too low, so it is raised by two standard errors.
        days = int(np.count_nonzero(variance)) or 1
        return float(blended(measured, days, _USUAL_WOBBLE**2) * (1 + 2 * np.sqrt(2 / days)))


def files_of(harm: Stream) -> Bools | None:
    rows, lags = harm.arrived.shape
    ago = np.arange(rows)[:, None] - np.arange(lags)
    return np.isin(ago, harm.spikes) | (np.arange(lags) == lags - 1) if len(harm.spikes) else None
