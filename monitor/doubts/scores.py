"""Scores that do not mean "higher is more likely fraud".

A setting is wrong from the first event on. A model that once ranked well has broken, which is
for the alerts to say, and one that ranks no better than chance is only weak.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.arrays import Bools, Floats, ratio
from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.doubt import ALWAYS
from monitor.events.batch import Truth
from monitor.metrics.binary import BinaryView
from monitor.metrics.binary.curve import Curve
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.summaries.source import Scored
from monitor.summaries.table import Series, Table

_ENOUGH = 20
_REVERSED_AUC = 0.25
"""With enough frauds and others, chance does not fall this low once in 400 times."""
_ROUNDING = 1e-9
_MULTIPLY = "If a lower score means fraud, use --set score_scale=raw --set multiply.score=-1"


class _Contrast(NamedTuple):
    """The mean scores of some events and of some others."""

    mean: float
    others: float
    share: float
    events: float
    """On the smaller side."""
    lower: Span | None
    """If they have been the lower since the start: the period in which they were."""


@check(Fact.SCORES)
def scores_contradicted(context: Context) -> Iterator[Grounds]:
    """The decisions or the labels have contradicted the order of the scores from the start."""
    table = context.over_time("outcomes")
    if not (table := table and table.take(table["scored"] != Scored.NO)):
        return
    flagged, fraud = table["flagged"] == 1, table["truth"] == Truth.FRAUD
    decisions = _contrast(table, flagged, ~flagged)
    # Not against known legitimate events alone: those may all be reviewed ones, with high scores.
    labels = _contrast(table, fraud, ~fraud & (table["truth"] != Truth.WITHHELD))
    means = f"The mean score is {decisions.mean:.3g} if flagged, and {decisions.others:.3g} if not"
    if period := _confidence(context, table, decisions):
        yield Grounds(
            f"The decisions contradict the scores. {means}, and no score is below 0.5: this looks "
            "like the confidence in the predicted class. Name the probability of fraud with --set "
            "fields.score=NAME",
            period,
        )
    elif (period := decisions.lower) and decisions.events > 1 and _lowest(context, decisions):
        evidence = f"The decisions contradict the scores: the lowest are flagged. {means}"
        fix = "If the decisions are read the wrong way round, use --set flagged_values=WORD,WORD"
        if not labels.events:
            yield Grounds(f"{evidence}. {_MULTIPLY}. {fix}", period, Fact.SCORES | Fact.FLAGS)
        elif labels.mean < labels.others:
            yield Grounds(f"{evidence}. {_MULTIPLY}", period)
        elif decisions.events >= _ENOUGH:
            yield Grounds(f"{evidence}, while frauds score high. {fix}", period, Fact.FLAGS)
    elif labels.lower and labels.events >= _ENOUGH and (auc := _auc(context)) < _REVERSED_AUC:
        yield Grounds(
            f"The labels contradict the scores: a fraud scores below another event {1 - auc:.0%} "
            f"of the time. {_MULTIPLY}, and give the threshold on that scale. If the labels are "
            "read the wrong way round, use --set positive_label=NAME --set negative_label=NAME",
            labels.lower,
            Fact.SCORES if decisions.lower else Fact.SCORES | Fact.FLAGS | Fact.LABELS,
        )


def _contrast(table: Table, some: Bools, others: Bools) -> _Contrast:
    starts, bucket = np.unique(table["bucket"], return_inverse=True)
    events, weight, squares, score = (
        np.array([np.bincount(bucket, table[name] * rows) for rows in (some, others)])
        for name in ("events", "weight", "weight2", "score")
    )
    # Events of unequal weight tell as much as fewer would.
    effective = ratio(weight.cumsum(axis=1) ** 2, squares.cumsum(axis=1))
    counts = np.nan_to_num(effective).round().min(axis=0)
    means = ratio(score.cumsum(axis=1), weight.cumsum(axis=1))
    lower = None
    if (means[0] < means[1] - _ROUNDING * abs(means[1]))[counts >= min(_ENOUGH, counts[-1])].all():
        shortfall = np.nan_to_num(score[0] - weight[0] * ratio(score[1], weight[1]))
        turn = np.argmin(shortfall.cumsum())
        mended = events[0, turn + 1 :].sum() >= _ENOUGH and shortfall[turn + 1 :].sum() > 0
        lower = ALWAYS._replace(end=int(starts[turn + 1])) if mended else ALWAYS
    share = float(ratio(weight[0].sum(), weight.sum()))
    return _Contrast(means[0, -1], means[1, -1], share, counts[-1], lower)


def _confidence(context: Context, table: Table, decisions: _Contrast) -> Span | None:
    """Such a model is surest of what it passes, and least sure where it misses."""
    if decisions.events < 2 or not decisions.others > 0.5 or Scored.RAW in table["scored"]:
        return None
    passed, fraud = table["flagged"] == 0, table["truth"] == Truth.FRAUD
    if not (period := decisions.lower or _contrast(table, passed & fraud, passed & ~fraud).lower):
        return None
    curve = _curve(context)
    by_threshold = (
        _share(curve, curve.lowest > decisions.mean) <= decisions.share + _ROUNDING
        and _share(curve, curve.highest < decisions.others) <= 1 - decisions.share + _ROUNDING
    )
    return period if np.nanmin(curve.lowest) >= 0.5 and not by_threshold else None


def _lowest(context: Context, decisions: _Contrast) -> bool:
    """Whether the mean flagged score lies well inside the lowest scores, as many as are flagged.
    Means alone would not tell, as scores are skewed."""
    curve = _curve(context)
    return (
        _share(curve, curve.highest < decisions.mean - _ROUNDING) <= 0.75 * decisions.share
        and _share(curve, curve.lowest > decisions.others) <= 1 - decisions.share + _ROUNDING
    )


def _auc(context: Context) -> float:
    curve = _curve(context)
    others: Floats = curve.legit + curve.bins("weight", Truth.UNLABELLED)
    outranked = others * (curve.tp - curve.fraud / 2)
    return float(ratio(outranked.sum(), curve.fraud.sum() * others.sum()))


def _share(curve: Curve, bins: Bools) -> float:
    return float(np.average(bins, weights=curve.bins("weight")))


def _curve(context: Context) -> Curve:
    """Costly, so it is only asked for where the means give a reason."""
    summary = context.totals[ALWAYS]
    return BinaryView(summary, [Series(context.model)], context.config, final=False).curve
