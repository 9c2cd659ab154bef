"""Predictions that come more than once, where no join is there to count them once."""

from collections.abc import Iterator

import numpy as np

from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.doubt import ALWAYS
from monitor.events.reasons import BIASING_SHARE
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.time import HOUR, UNDATED

_LEAST = 3
"""Fewer predictions that came again are a producer's retry."""


@check(Fact.EVENTS)
def ids_repeat(context: Context) -> Iterator[Grounds]:
    """Without `labels`, a tenth of the events, or of the flagged ones, repeat an earlier one."""
    if context.config.labels or not (sample := context.store.timeline("repeats", context.model)):
        return
    for what, rows in ("events", sample), ("flagged events", sample.take(sample["flagged"] == 1)):
        _, prediction = np.unique(rows["fingerprint"], return_inverse=True)
        copies = np.bincount(prediction, rows["events"])
        if (copies > 1).sum() >= _LEAST and (
            share := 1 - len(copies) / copies.sum()
        ) >= BIASING_SHARE:
            hours = rows["hour"][copies[prediction] > 1]
            # The sample is thin, so the repeats go on a little beyond those that are in it.
            margin = HOUR + 5 * int(np.ptp(hours)) // int((copies > 1).sum())
            yield Grounds(
                f"About {share:.0%} of the {what} repeat the id of an earlier one, and every copy "
                "counts. If they are versions of one row, as in change-data capture, add a "
                "`labels` section, such as --set labels.unlabelled=unknown: each id then counts "
                "once, with its latest label. If the id is not the transaction's, set fields.id",
                Span(int(hours.min()) - margin, int(hours.max()) + margin)
                if hours.min() > UNDATED
                else ALWAYS,
            )
            return
