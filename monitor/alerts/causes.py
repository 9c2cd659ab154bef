"""Where a change is, and how it divides between the model and the world.

Sums here are arrays by AMOUNTS, outcome and column: `before` of the baseline, `now` of the change.
"""

from typing import NamedTuple

import numpy as np

from monitor.alerts.baseline import FittedBaseline
from monitor.alerts.detector import View
from monitor.alerts.measures import BINARY, FLAGGED, Measure
from monitor.alerts.timelines import CANARY, TOTAL, Cells
from monitor.arrays import Bools, Floats, quotient, ratio
from monitor.events.batch import Outcome, Truth
from monitor.summaries.table import Series

_MARGIN = 0.7
"""Standard errors beyond what the luckiest of the segments would reach by chance."""
_DECIDED = 0.25
"""A field that explains so much of the variance of the flags is a result of the decision."""
_FRAUD = np.arange(len(Outcome)) // 2 == Truth.FRAUD
_FLAGGED_AND_ALL = np.array([np.isin([*Outcome], own) for own in (FLAGGED, BINARY)], float)
_CAUSES = ("mix", "fraud_volume", "model", "amounts")


def mix_fields(view: View, before: Floats) -> Floats:
    """By column and field: 1 for the segments of each that tells of the traffic."""
    fields = view.timelines.fields
    if view.timelines.task != "binary":
        return fields
    flagged, events = sums = _FLAGGED_AND_ALL @ before[0]
    within = (flagged * (1 - quotient(flagged, events))) @ fields
    flagged, events = sums @ fields
    total = flagged * (1 - quotient(flagged, events))
    return fields.compress(within >= (1 - _DECIDED) * total, axis=1)


def responsible(tally: Floats, normal: FittedBaseline, side: float, among: Bools) -> int | None:
    """The column that moved clearly, at least twice as far as the rest, and by a third of the whole
    change or more. `tally` has the harm, the expected harm and the exposure."""
    harm, expected, exposure = tally
    own = np.array([side * (harm - expected), exposure * normal.variance])
    rest = own[:, :1] - own
    moved, rest_moved = ratio(*own), ratio(*rest)
    noise = ratio(normal.dispersion, own[1]) + ratio(normal.dispersion, rest[1])
    # Were the change everywhere, the variances would have grown with it.
    growth = np.fmax(
        ratio(*(normal.family.variance(ratio(sums, exposure)[0]) for sums in (harm, expected))), 1
    )
    distinct = np.nan_to_num((moved - rest_moved) / np.sqrt((noise + normal.error**2) * growth))
    among = among & (normal.known > 0) & (exposure > 0) & (exposure < 0.99 * exposure[TOTAL])
    distinct *= among & (moved > 0) & (moved > 2 * rest_moved)
    distinct *= ratio(own[0], exposure) > 2 * ratio(rest[0], exposure[TOTAL] - exposure)
    # One large loss moves a tiny segment further than any other, and explains nothing.
    distinct *= own[0] > rest[0] / 2
    best = int(distinct.argmax())
    return best if distinct[best] > np.sqrt(2 * np.log(max(among.sum(), 2))) + _MARGIN else None


class Division(NamedTuple):
    levels: Floats
    """The harm per exposure of the baseline, and then with each of the causes added in turn."""
    mix_segment: Series | None

    @property
    def growth(self) -> float:
        return float(ratio(self.levels[-1], self.levels[0]))

    @property
    def parts(self) -> dict[str, float]:
        steps = np.diff(self.levels)
        if not abs(steps.sum()) > 0:
            return {}
        return dict(zip(_CAUSES, ((steps / steps.sum()).round(3) + 0).tolist(), strict=True))


def divided(measure: Measure, view: View, before: Floats, now: Floats, column: int) -> Division:
    """Takes the baseline to the present in steps: to the present traffic in each segment, to its
    number of frauds, to its outcomes, and to its amounts. Under the field that explains most."""
    if column == CANARY:
        before = before[..., :1] - before
    # A segment with no past is taken to be like the total.
    before = np.where(before[0].any(axis=0), before, before[..., :1])
    fraud = _FRAUD[:, None] & (view.timelines.task == "binary")
    mixed = before * quotient(now[0].sum(0), before[0].sum(0))
    more_fraud = quotient((now[0] * fraud).sum(0), (mixed[0] * fraud).sum(0), 1.0)
    decided = np.where(before[0] > 0, before * quotient(now[0], before[0]), now)
    decided = decided if view.timelines.task == "binary" else now
    steps = np.array([before, mixed, mixed * np.where(fraud, more_fraud, 1), decided, now])
    groups = np.eye(now.shape[-1])[:, [column]]
    if column == TOTAL and (fields := mix_fields(view, before)).size:
        groups = np.c_[
            groups, fields[:, np.isclose(now[0].sum(0) @ fields, now[0, :, TOTAL].sum(), 0.05)]
        ]
    sums = measure.read(Cells.of(np.moveaxis(steps @ groups, 0, 2)), view)
    levels = ratio(sums.harm, sums.exposure)
    levels[[0, -1]] = levels[[0, -1], :1]
    best = int(np.nan_to_num(np.abs(levels[1] - levels[0])).argmax())
    shares = [quotient(own, own @ groups[:, best]) for own in (before[0].sum(0), now[0].sum(0))]
    moved = np.where(groups[:, best] > 0, shares[1] - shares[0], -1)
    return Division(levels[:, best], view.timelines.columns[moved.argmax()] if best else None)
