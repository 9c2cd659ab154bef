"""Which of two models is better, by how much, and how to say so."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from monitor.analysis.differences import ClusteredEstimate, Contest
from monitor.events.batch import Truth
from monitor.metrics.binary.view import NEGLIGIBLE_BLOCKED
from monitor.outputs.as_json import Json
from monitor.outputs.glossary import COMPARED

_OF_RANKING = COMPARED[:2]
_LEAST_FRAUDS = 10
"""Fewer say too little about their own scatter."""
_VERDICT_LEVEL = 1 - 0.05 / len(COMPARED)
"""Any of the figures can decide, so they share the 5% of wrong verdicts."""
_ROUNDING = 1e-12
_VIRTUES = {
    "recall": "catches more fraud",
    "cost_per_event": "costs less",
    "roc_auc": "has the higher ROC AUC",
    "average_precision": "has the higher average precision",
}


@dataclass
class Evidence:
    """What the verdict rests on, beside the figures."""

    doubts: list[str]
    same_time: bool
    of_money: list[str] = field(default_factory=list)
    """Doubts that spoil only the cost."""
    sure: dict[str, list[float]] = field(default_factory=dict)
    """By figure: the interval that has to leave out 0."""
    open: bool = False
    """Some truths that matter are unknown."""
    lopsided: bool = False
    unknown_alone: list[float] = field(default_factory=list)
    """Of those, how many only A flags, and only B."""
    other_prices: bool = False


def no_figures(result: Json) -> Json:
    keys = (f"{name}_difference{end}" for name in COMPARED for end in ("", "_interval", "_bounds"))
    sides = {side: result[side] | dict.fromkeys(("threshold", *COMPARED)) for side in "ab"}
    return sides | dict.fromkeys(("only_a", "only_b", *keys))


def stopped_matter(result: Json) -> bool:
    return bool(result["stopped"] > NEGLIGIBLE_BLOCKED * result["frauds"])


def judge(contest: Contest, result: Json, evidence: Evidence) -> None:
    """Where truths are unknown, a difference is taken at its extremes, and so is its interval."""
    unknown = [Truth.WITHHELD] * stopped_matter(result)
    unknown += [Truth.UNLABELLED] * contest.labels_take_sides
    evidence.lopsided = Truth.UNLABELLED in unknown
    outcomes = [*contest.outcomes(unknown)]
    if result["paired"]:
        result["only_a"], result["only_b"] = map(_count, contest.alone[:, Truth.FRAUD])
        evidence.unknown_alone = [*map(_count, contest.alone[:, unknown].sum(axis=1))]
    for side, ranking in zip("ab", contest.sides, strict=True):
        result[side]["threshold"] = ranking.threshold
    for name in COMPARED:
        differences: list[ClusteredEstimate] = [b[name].less(a[name]) for a, b in outcomes]
        values, key = [own.value for own in differences], f"{name}_difference"
        withheld = unknown if name in _OF_RANKING else evidence.of_money and name != "recall"
        if withheld or not all(map(math.isfinite, values)):
            continue
        if unknown:
            result[f"{key}_bounds"] = [min(values), max(values)]
        else:
            result[key] = values[0]
            result["a"][name], result["b"][name] = (own[name].value for own in outcomes[0])
        if result["frauds"] >= _LEAST_FRAUDS:
            result[f"{key}_interval"] = _hull(differences, 0.95)
            evidence.sure[name] = _hull(differences, _VERDICT_LEVEL)
    evidence.open = bool(unknown)


def _hull(estimates: list[ClusteredEstimate], level: float) -> list[float]:
    ends = np.array([own.interval(level) for own in estimates])
    return [float(ends.min()), float(ends.max())]


def _count(weight: float) -> float:
    weight = round(float(weight), 3)
    return int(weight) if weight.is_integer() else weight


def in_words(result: Json, evidence: Evidence) -> Json:
    better, verdict = _verdict(result, evidence)
    return {"better": better, "verdict": verdict, "notes": [*_notes(result, evidence)]}


def _verdict(result: Json, evidence: Evidence) -> tuple[str | None, str]:
    if evidence.doubts:
        return None, f"No verdict. {evidence.doubts[0]}"
    if result["immature"] == result["events"]:
        return None, "Too early to tell: none of these transactions has had time to get its label."
    if not evidence.sure:
        return None, f"Too close to call: {result['frauds']} frauds are too few."
    # At another time there is another share of fraud, which moves every figure but ROC AUC.
    sure = {k: own for k, own in evidence.sure.items() if evidence.same_time or k == "roc_auc"}
    leads = _leads(result, sure)
    hints = _leads(result, {name: result[f"{name}_difference_interval"] for name in sure})
    if leads and len(hints) > 1:
        return None, f"Neither is better throughout: {'; '.join(map(' '.join, hints.items()))}."
    for name in leads:
        whatever = ", whichever of the unlabelled transactions were fraud" * evidence.open
        return name, f"{name} is better: it {hints[name]}{whatever}."
    if evidence.open:
        return None, f"Too close to call: {_left_open(result, evidence)}"
    return (
        None,
        f"Too close to call: on {result['frauds']:,} frauds, chance explains the difference.",
    )


def _leads(result: Json, intervals: dict[str, list[float]]) -> dict[str, str]:
    """By model, what speaks for it."""
    virtues: dict[str, list[str]] = {}
    for figure, virtue in _VIRTUES.items():
        lower, upper = intervals.get(figure, (0, 0))
        if lower > _ROUNDING or upper < -_ROUNDING:
            side = "b" if (lower > 0) != (figure == "cost_per_event") else "a"
            virtues.setdefault(result[side]["name"], []).append(virtue)
    return {name: _listed(*own) for name, own in virtues.items()}


def _listed(*words: str) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _left_open(result: Json, evidence: Evidence) -> str:
    cause = "declined transactions have no label, and they leave the answer open."
    if not result["stopped"]:
        cause = "transactions with no label leave the answer open."
    if not evidence.unknown_alone:
        return cause
    first, second = ("ab", "ba")[evidence.unknown_alone[0] < evidence.unknown_alone[1]]
    unknown, lead = max(evidence.unknown_alone), result[f"only_{second}"] - result[f"only_{first}"]
    if not unknown:
        return "both flag what has no label, and chance explains the difference in the rest."
    first, second = result[first]["name"], result[second]["name"]
    if not 0 < lead < unknown:
        return f"{cause} {second} would let {unknown:,.0f} of them through that {first} flags."
    return (
        f"{cause} {second} would let {unknown:,.0f} of them through that {first} flags, and "
        f"catches {lead:,.0f} more of the known frauds. It is ahead only if under "
        f"{lead / unknown:.1%} of those were fraud. Releasing a sample of declines would tell."
    )


def _notes(result: Json, evidence: Evidence) -> Iterator[str]:
    if not result["paired"]:
        yield "They share too few ids to be paired, so each is judged on its own transactions" + (
            ", in their common period."
            if evidence.same_time
            else ". They have no common period, so the traffic differs too: only ROC AUC decides."
        )
    if result["immature"]:
        yield f"{result['immature']:,} events are left out, as their labels may still come."
    if evidence.open and result["stopped"]:
        yield (
            f"{result['stopped']:,} events were stopped and have no label. Leaving them out would "
            "favour the model that did not stop them, so only bounds are given."
        )
    if evidence.lopsided:
        yield "One model's flags get labels more often than the other's, so only bounds are given."
    elif result["unlabelled"]:
        yield f"{result['unlabelled']:,} events have no label, and count only for the flag rate."
    if evidence.other_prices:
        yield f"Both are priced with the costs of {result['a']['name']}."
    yield from dict.fromkeys(evidence.of_money)
