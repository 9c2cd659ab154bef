"""`score_shift`: each day's share of scores above fixed levels, the thin upper tail among them."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from monitor.alerts.baseline import EffectSize, FittedBaseline, Hours
from monitor.alerts.detector import Finding, View
from monitor.alerts.drift import Drift
from monitor.alerts.drift_state import Alarm
from monitor.alerts.drifts import WAVE, division, explained
from monitor.alerts.learner import Learner
from monitor.alerts.measures import FLAGS, Measure
from monitor.alerts.timelines import NEVER, TOTAL
from monitor.arrays import Floats, quotient, ratio, sum_into
from monitor.summaries.table import Table
from monitor.time import DAY

_QUANTILES = np.array([0.5, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99, 0.997, 0.999])
"""The columns. The median stands where other figures have their total."""
_BULK, _SLIGHT = 0.02, 0.15
"""A slight rescaling moves the bulk of the scores, and their mean margin by less than this part."""


class ScoreShift(Drift):
    def period(self, view: View) -> int:
        return DAY

    def fields(self, mix: Floats) -> Floats:
        return np.zeros((len(_QUANTILES), 0))

    def read(
        self, learner: Learner, measure: Measure, start: int, end: int, days_until: int
    ) -> Hours:
        state, starts = learner.state, np.arange(start // DAY * DAY, end, DAY)
        rows = learner.view.timelines.rows("score_days", starts[0], end)
        above = np.zeros((len(starts), len(_QUANTILES)))
        total, squares = np.zeros((2, len(starts)))
        if rows and rows["weight"].sum() > 0:
            if not state.baselines[0].level[1, :1].any():
                state.cuts = _cuts(rows)
            day, cuts = (rows["time"] - starts[0]) // DAY, np.sort(state.cuts)
            band = day * (len(cuts) + 1) + cuts.searchsorted(rows["bin"], "right")
            bands = sum_into((len(starts), len(cuts) + 1), band, rows["weight"])
            above = np.maximum(bands @ (np.append(-NEVER, cuts)[:, None] >= state.cuts), 0)
            total, squares = bands.sum(axis=1), sum_into(starts.shape, day, rows["weight2"])
            if learner.normals and total[-1] > 0 and end > state.judged_until:
                state.psi = _psi(learner.normals[0], above[-1], total[-1], state.cuts)
        unit, exposure = quotient(squares, total), total[:, None].repeat(len(_QUANTILES), 1)
        return Hours(starts, starts * 0 + DAY, above, exposure, unit, unit, np.ones(len(starts)))

    def blame(self, learner: Learner, alarm: Alarm, normal: FittedBaseline) -> int:
        return alarm.column

    def review(self, learner: Learner, alarm: Alarm) -> bool:
        """A retrain may rescale the scores and decide as before: by any amount if it is known as
        a release. And more scores at the very top are more flags, which have their own alert."""
        if alarm is learner.state.alarm:
            return True
        flags = division(learner, alarm, FLAGS, TOTAL)
        usual = ratio(*alarm.tally[1:, alarm.column])
        means = (ratio(*own[[3, 0], :, TOTAL].sum(1)) for own in (alarm.sums, learner.state.sums))
        at_the_top = usual < 2 * flags.levels[0]
        slight = usual > _BULK and abs(ratio(*map(abs, means)) - 1) < _SLIGHT
        if rescaled := (alarm.release or slight) and 1 / WAVE**2 < flags.growth < WAVE**2:
            learner.settle(alarm.until - DAY, alarm.until)
        return not (rescaled or (at_the_top and alarm.size > 0 and flags.growth > WAVE))

    def findings(self, learner: Learner, alarm: Alarm) -> Iterator[Finding]:
        harm, expected, exposure = alarm.tally[:, alarm.column]
        baseline, current = FLAGS.shown(expected, exposure), FLAGS.shown(harm, exposure)
        yield structs.replace(_by_flags(learner, alarm), baseline=baseline, current=current)


def _by_flags(learner: Learner, alarm: Alarm) -> Finding:
    """The flags tell the reason for a shift, if they are a good part of the scores that shifted."""
    flags = division(learner, alarm, FLAGS, TOTAL)
    _, expected, exposure = alarm.tally[:, alarm.column]
    alike = flags.growth > WAVE if alarm.size > 0 else flags.growth < 1 / WAVE
    if alike and expected < 10 * flags.levels[0] * exposure:
        return explained(learner, structs.replace(alarm, column=TOTAL), "score_shift", flags, 0)
    return Finding(alert="score_shift", time=0)


def _cuts(rows: Table) -> list[int]:
    """A cut lies just below its bin. Low quantiles cut below theirs and high ones above, so that
    a block of tied scores is noticed whichever way it moves."""
    histogram = rows.summed("bin")
    share = np.cumsum(histogram["weight"]) / histogram["weight"].sum()
    cuts = histogram["bin"][share.searchsorted(_QUANTILES)] + (_QUANTILES > 0.5)
    return [int(cut) for cut in cuts]


def _psi(normal: FittedBaseline, above: Floats, total: float, cuts: list[int]) -> float:
    """Σ (now - usual) ln(now / usual) over the bands between the cuts."""
    rising = np.unique(cuts, return_index=True)[1]
    # Half an event in every band keeps an empty one finite.
    now, usual = (
        -np.diff(shares[rising], prepend=1, append=0).clip(max=0) + normal.burst / 6 / total
        for shares in (above / total, normal.rate)
    )
    now, usual = now / now.sum(), usual / usual.sum()
    return float((now - usual) @ np.log(now / usual))


SCORE_SHIFT = ScoreShift(
    "score_shift",
    FLAGS,
    EffectSize(0.35, points=0.0002, wobble=0.2, either_way=True, rolls=True),
    bursty=True,
)
