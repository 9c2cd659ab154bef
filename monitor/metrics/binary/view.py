"""A binary model's summary, laid out for its figures."""

from functools import cached_property

import numpy as np

from monitor.arrays import Array, Bools, Floats, Ints, quotient, ratio, total
from monitor.events.batch import Outcome, Truth
from monitor.events.policy import Policy
from monitor.metrics.binary.curve import Curve
from monitor.metrics.cost import completed_amount, typical_amount
from monitor.metrics.definitions import Share
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Catalogue
from monitor.metrics.intervals import Interval, proportion_interval
from monitor.metrics.per_class import BINARY_CLASSES
from monitor.metrics.task_view import TaskView
from monitor.summaries.source import Scored
from monitor.summaries.table import Table

BINARY = Catalogue()

LABELLED = slice(Truth.LEGIT, Truth.FRAUD + 1)
FLAGGED, PASSED = 1, 0
TP, FP, FN, TN = Outcome.TP, Outcome.FP, Outcome.FN, Outcome.TN
NEGLIGIBLE_BLOCKED = 0.001
"""This many blocked events for each catch move recall and precision by 0.001 at most."""


class BinaryView(TaskView):
    classes = BINARY_CLASSES

    @cached_property
    def policy(self) -> Policy:
        return Policy.of(self.config)

    def counted(self, name: str) -> Table:
        """A table's rows that still hold events, with silence read as the config says."""
        table = self.table(name)
        if not table:
            return table
        # Where labels have moved every event out of a row, its sums are only rounding errors.
        table = table.where(table["events"] != 0)
        if not self.final:
            return table
        truth = table["truth"]
        if "flagged" in table.keys:
            # Flagged events that are thought to be stopped count as if that were known.
            stopped = (self.doubted & Fact.UNBLOCKED.value)[table["series"]] * table["flagged"] > 0
            truth = np.where(stopped & (truth == Truth.UNLABELLED), Truth.WITHHELD, truth)
        return table.with_keys(truth=self.policy.at_maturity(truth))

    @cached_property
    def outcomes(self) -> Table:
        return self.counted("outcomes")

    @cached_property
    def cells(self) -> dict[str, Floats]:
        """Each sum by (series, truth, flagged, scored)."""
        return self.columns(self.outcomes, truth=len(Truth), flagged=2, scored=len(Scored))

    @cached_property
    def sums(self) -> dict[str, Floats]:
        """Each sum by (series, truth, flagged)."""
        return self.columns(self.outcomes, truth=len(Truth), flagged=2)

    def of(self, outcome: Outcome, name: str = "weight") -> Floats:
        return self.sums[name][:, *outcome.place]

    def share(self, share: Share) -> Floats:
        return ratio(self.of(share.hits), self.of(share.hits) + self.of(share.others))

    def interval(
        self, share: Share, dispersion: Floats | float, more: Floats | float = 0
    ) -> Interval:
        """Its lower end allows for so much `more` of the others."""
        weight, squares = (sum(self.of(o, name) for o in share) for name in ("weight", "weight2"))
        hits, variance = self.of(share.hits), squares * dispersion
        lower = proportion_interval(hits, weight + more, variance * (1 + ratio(more, weight)))[0]
        return lower, proportion_interval(hits, weight, variance)[1]

    @cached_property
    def counts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.of(TP), self.of(FP), self.of(FN), self.of(TN)

    @cached_property
    def unreported(self) -> Floats:
        """The misses that a dip may hide. The series share them as they do the catches or, where
        those are blocked, the events."""
        missed, bases = self.of(FN).sum(), (self.of(TP), self.sums["weight"].sum(axis=(1, 2)))
        by_catches, by_events = (
            base * max(former - float(quotient(missed, base.sum())), 0)
            for base, former in zip(bases, self.former_misses, strict=True)
        )
        return by_events if self.former_misses.per_event else by_catches

    @property
    def matrix(self) -> Floats:
        return self.sums["weight"][:, LABELLED]

    @cached_property
    def labelled(self) -> Floats:
        return total(self.matrix, axis=(1, 2))

    @cached_property
    def withheld(self) -> Floats:
        """The weight of blocked events that have no label, by (series, flagged)."""
        return self.sums["weight"][:, Truth.WITHHELD]

    @cached_property
    def typical_amounts(self) -> Floats:
        """By (series, truth): what stands in for a missing amount."""
        events, unpriced_events, weight, unpriced, amount = (
            self.sums[name].sum(axis=2)
            for name in ("events", "unpriced_events", "weight", "unpriced", "amount")
        )
        return typical_amount(amount, (weight - unpriced) * (events > unpriced_events))

    @cached_property
    def amounts(self) -> Floats:
        """Σw·amount by (series, truth, flagged, scored), missing amounts included."""
        unpriced = self.cells["unpriced"] * (self.cells["unpriced_events"] > 0)
        typical = self.typical_amounts[:, :, None, None]
        return completed_amount(self.cells["amount"], unpriced, typical)

    @cached_property
    def curve(self) -> Curve:
        """Empty for a segment whose histogram was not kept throughout."""
        rows = self.counted("segment_scores" if self.series[0].field else "scores")
        scored = self.cells["weight"][..., Scored.NO + 1 :].sum(axis=(1, 2, 3))
        whole = np.isclose(self.columns(rows)["weight"], scored, atol=0)
        whole |= [not series.field for series in self.series]
        return Curve(rows and rows.where(whole[rows["series"]]), len(self.series))

    @cached_property
    def has_withheld(self) -> Bools:
        """Enough to matter: a stray blocked event does not cost a window its figures."""
        return total(self.withheld, axis=1) > NEGLIGIBLE_BLOCKED * self.of(TP)

    @cached_property
    def unknown(self) -> Ints:
        return np.where(self.has_withheld, self.doubted | Fact.UNBLOCKED.value, self.doubted)

    def if_blocking(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Bounds are undefined unless traffic is blocked: elsewhere the figure itself is known."""
        blocking = self.has_withheld | self.policy.stops_flagged
        return np.where(blocking, lower, np.nan), np.where(blocking, upper, np.nan)


def at(values: Array, column: Ints) -> Floats:
    """From each row of a matrix, one column."""
    return values[np.arange(len(column)), column]
