"""An upstream join that finds no label and writes 0: every fraud then comes as legitimate."""

from collections.abc import Iterator

import numpy as np

from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.withholding import MATERIAL
from monitor.events.batch import Outcome
from monitor.labels.shortfall import CERTAIN, dispersion, shortfall
from monitor.metrics.fact import Fact
from monitor.summaries.history import FOREVER, Span
from monitor.time import format_time


@check(Fact.LABELS)
def frauds_vanished(context: Context) -> Iterator[Grounds]:
    """Without `labels`, a long period has no fraud, and false alarms in place of its catches."""
    if context.config.labels or context.progress.gaps_of(context.model):
        return
    starts, count = context.mature
    caught, alarms = count[Outcome.TP], count[Outcome.FP]
    frauds, labelled = caught + count[Outcome.FN], count[: Outcome.TP + 1].sum(axis=0)
    # The buckets between two frauds get one number.
    run = np.cumsum(frauds > 0)
    longest = (frauds <= 0) & (run == np.bincount(run, labelled * (frauds <= 0), 1).argmax())
    if not (labelled[longest].any() and caught.any()):
        return
    share = labelled[longest].sum() / labelled[~longest].sum()
    due, catches, usual_alarms = (share * own[~longest].sum() for own in (frauds, caught, alarms))
    unit = dispersion(frauds[~longest], labelled[~longest])
    # Had the fraud itself ended, its flags would have ended with it.
    flags_go_on = abs(alarms[longest].sum() - usual_alarms - catches) < catches / 2
    if not flags_go_on or shortfall(0, due, frauds.sum()) < 2 * CERTAIN * unit:
        return
    first, last = np.flatnonzero(longest)[[0, -1]]
    start, end = int(starts[first]), int(np.append(starts, FOREVER)[last + 1])
    if end - start > MATERIAL * (context.progress.clock - start):
        yield Grounds(
            f"From {format_time(start)} on, {labelled[longest].sum():,.0f} events in a row are "
            f"labelled legitimate where {due:,.0f} frauds are usual, and as many are flagged as "
            "ever. Check the job that adds the labels. While one is not known, send null, not 0.",
            Span(start, end),
        )
