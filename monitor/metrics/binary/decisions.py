"""What production decided, word by word, and what the model alone would have."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from monitor.arrays import Floats, ratio, total
from monitor.events.batch import NO_VALUE, Truth
from monitor.memo import once
from monitor.metrics.binary.view import BINARY, LABELLED, BinaryView
from monitor.metrics.cost import completed_amount, typical_amount
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Figure, Keyed, Unit
from monitor.metrics.task_view import Value
from monitor.summaries.scale import code_of
from monitor.summaries.table import Table

ALONE = ("flag_rate", "recall", "precision", "cost")

_BASIS_POINTS = 10_000

Sums = dict[str, Floats]
"""Of one decision's events, by (series, truth)."""


@once
def _has_decisions(view: BinaryView) -> bool:
    table = view.table("decisions")
    return bool(table and np.not_equal(table.names["decision"], NO_VALUE)[table["decision"]].any())


def _where_whole(view: BinaryView, table: Table, value: Value) -> Value:
    """Events from before a setting was made are not in the table, and the rest is no sample."""
    whole = view.columns(table)["events"] == view.sums["events"].sum(axis=(1, 2))
    if isinstance(value, tuple):
        return np.where(whole, value[0], np.nan), np.where(whole, value[1], np.nan)
    return np.where(whole, value, np.nan)


@once
def _by_decision(view: BinaryView) -> dict[str, Sums]:
    """A listed word that no event has is there too."""
    if not (view.policy.rules and _has_decisions(view) and (table := view.counted("decisions"))):
        return {}
    words = np.array(table.names["decision"])[table["decision"]]
    return {
        word: view.columns(table.take(words == word), truth=len(Truth))
        for word in dict.fromkeys([*view.policy.rules, *np.unique(words).tolist()])
    }


def _of_each_decision(
    unit: Unit = "ratio", *, of_truths: bool = False
) -> Callable[[Callable[[BinaryView, Sums], Value]], None]:
    """Declares `decision_NAME`. Before a window is final, only verdicts say anything of truths."""

    def declare(compute: Callable[[BinaryView, Sums], Value]) -> None:
        def each(view: BinaryView) -> Keyed:
            values, table = dict[tuple[str, ...], Value](), view.table("decisions")
            for word, sums in _by_decision(view).items():
                if not of_truths or view.final or view.policy.rules.get(word) == "reviewed":
                    facts = _truths_of(view, word) if of_truths else Fact.NONE
                    values[word,] = view.given(
                        facts, _where_whole(view, table, compute(view, sums))
                    )
            return values

        each.__name__, each.__doc__ = f"decision_{compute.__name__}", compute.__doc__
        path = f"decisions.{{decision}}.{compute.__name__}"
        BINARY.figure(unit, by=("decision",), path=path, rests_on=Fact.FLAGS)(each)

    return declare


def _truths_of(view: BinaryView, word: str) -> Fact:
    if view.settings.shadow or word == NO_VALUE:
        return Fact.LABELS | Fact.STOPS
    passed = view.policy.rules.get(word, "passed") == "passed"
    return Fact.MISSES | Fact.PASSES if passed else Fact.CATCHES | Fact.FALSE_ALARMS | Fact.STOPS


@_of_each_decision("count")
def events(view: BinaryView, sums: Sums) -> Value:
    """Events with this decision."""
    return total(sums["events"], axis=1)


@_of_each_decision()
def rate(view: BinaryView, sums: Sums) -> Value:
    """The share of all events that had this decision, such as the review rate."""
    return ratio(sums["weight"].sum(axis=1), view.sums["weight"].sum(axis=(1, 2)))


@_of_each_decision("count", of_truths=True)
def labelled(view: BinaryView, sums: Sums) -> Value:
    """Events with this decision whose truth is known."""
    return total(sums["events"][:, LABELLED], axis=1)


@_of_each_decision(of_truths=True)
def fraud_rate(view: BinaryView, sums: Sums) -> Value:
    """The share of fraud among the labelled events with this decision: a review's hit rate."""
    return ratio(sums["weight"][:, Truth.FRAUD], sums["weight"][:, LABELLED].sum(axis=1))


@_of_each_decision("money", of_truths=True)
def fraud_bps(view: BinaryView, sums: Sums) -> Value:
    """The same by amount, in basis points."""
    typical = typical_amount(sums["amount"], sums["weight"] - sums["unpriced"])
    typical = np.where(sums["events"] > sums["unpriced_events"], typical, view.typical_amounts)
    unpriced = sums["unpriced"] * (sums["unpriced_events"] > 0)
    amount = completed_amount(sums["amount"], unpriced, typical)
    return _BASIS_POINTS * ratio(amount[:, Truth.FRAUD], amount[:, LABELLED].sum(axis=1))


class _Alone(BinaryView):
    """The same events, flagged where their score reaches the threshold."""

    def __init__(self, view: BinaryView) -> None:
        doubted = [Fact(facts) for facts in view.doubted.tolist()]
        super().__init__(view._summary, view.series, view.config, view.final, doubted)
        # The same frauds are hidden whoever decides, and the former misses are production's.
        self.unreported = view.unreported

    @cached_property
    def outcomes(self) -> Table:
        table, threshold = self.counted("decisions"), code_of(np.array([self.settings.threshold]))
        return table and table.with_keys(flagged=table["above"]).take(
            table["threshold"] == threshold
        )


@once
def _alone(view: BinaryView) -> _Alone | None:
    """None where the plain figures are the model's own already, or it has no say."""
    if view.settings.shadow or not view.settings.has_threshold or not _has_decisions(view):
        return None
    return _Alone(view) if view.table("decisions")["scored"].any() else None


@BINARY.figure("number", path="model_alone.threshold", rests_on=Fact.NONE)
def model_alone_threshold(view: BinaryView) -> Keyed:
    """Where events carry decisions: the threshold by which the model alone is judged."""
    return {(): np.full(len(view.series), view.settings.threshold)} if _alone(view) else {}


def _of_model_alone(figure: Figure) -> Figure:
    def compute(view: BinaryView) -> Keyed:
        if not (alone := _alone(view)):
            return {}
        ((_, value),) = figure.values(alone)
        return {(): _where_whole(view, alone.outcomes, value)}

    return replace(
        figure,
        name=f"model_alone_{figure.name}",
        path=f"model_alone.{figure.name}",
        help=f"`{figure.name}`, had the model's threshold decided, and not production.",
        compute=compute,
        rests_on=figure.facts & ~Fact.UNBLOCKED | Fact.SCORES,
        per_segment=False,
    )


BINARY.figures |= {
    f"model_alone_{name}": _of_model_alone(figure)
    for name, figure in BINARY.figures.items()
    if name.removesuffix("_bounds") in ALONE
}
