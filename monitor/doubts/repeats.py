"""Predictions that come more than once, where no join is there to count them once."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from monitor.arrays import Array, Ints
from monitor.doubts.checks import Context, Grounds, check
from monitor.doubts.doubt import ALWAYS
from monitor.events.fingerprints import NO_FINGERPRINT
from monitor.events.reasons import BIASING_SHARE
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.summaries.table import Table
from monitor.summaries.tables.repeats import ONE_LOOK_IN
from monitor.time import HOUR, UNDATED

_LEAST = 3
"""Fewer predictions that came again are a producer's retry."""
_LEAST_ALIKE = 10
"""It takes more where no id confirms them."""
_CHANCE = BIASING_SHARE / 5
"""The share of events that may look like another by chance."""


@check(Fact.EVENTS)
def ids_repeat(context: Context) -> Iterator[Grounds]:
    """Without `labels`, a tenth of the events, or of the flagged ones, repeat an earlier one."""
    if not context.config.labels:
        yield from islice(chain(_by_id(context), _by_looks(context)), 1)


def _by_id(context: Context) -> Iterator[Grounds]:
    if not (sample := context.store.timeline("repeats", context.model)):
        return
    for what, rows in ("events", sample), ("flagged events", sample.take(sample["flagged"] == 1)):
        _, prediction = np.unique(rows["fingerprint"], return_inverse=True)
        copies = np.bincount(prediction, rows["events"])
        if (copies > 1).sum() >= _LEAST:
            yield from _grounds(f"{what} repeat the id", copies, rows["hour"], prediction)


def _by_looks(context: Context) -> Iterator[Grounds]:
    if not (sample := context.store.timeline("lookalikes", context.model)):
        return
    for flagged, what in enumerate(["passed", "flagged"]):
        rows = sample.take(sample["flagged"] == flagged)
        _, first, look = np.unique(rows["fingerprint"], return_index=True, return_inverse=True)
        # Where all had ids, those decide.
        copies = np.where(np.bincount(look, rows["nameless"]), np.bincount(look, rows["events"]), 1)
        # A few looks with many events each are a fallback score, or a burst.
        is_common = (copies > 1).sum() >= max(_LEAST_ALIKE, BIASING_SHARE / 2 * len(copies))
        if is_common and _alike_by_chance(rows.take(first)) <= _CHANCE:
            same = f"{what} events repeat the time, score and amount"
            yield from _grounds(same, copies, rows["hour"], look)


def _alike_by_chance(looks: Table) -> float:
    """The share of events that would match an earlier one, given how often different events share
    a time, and how often a score and an amount."""

    def shared(key: str) -> float:
        counts = np.unique(looks[key], return_counts=True)[1]
        # Three pairs more than were seen, as none in a sample does not mean never.
        return float(counts @ (counts - 1) + 2 * 3) / (len(looks) * (len(looks) - 1))

    events = len(looks) * ONE_LOOK_IN * NO_FINGERPRINT / float(looks["fingerprint"].max())
    return events / 2 * shared("moment") * shared("value")


def _grounds(what: str, copies: Array, hours: Ints, prediction: Ints) -> Iterator[Grounds]:
    if (share := 1 - len(copies) / copies.sum()) < BIASING_SHARE:
        return
    hours = hours[copies[prediction] > 1]
    # The sample is thin, so the repeats go on a little beyond those that are in it.
    margin = HOUR + 5 * int(np.ptp(hours)) // int((copies > 1).sum())
    yield Grounds(
        f"About {share:.0%} of the {what} of an earlier one, and every copy counts. If they are "
        "versions of one row, as in change-data capture, add a `labels` section, such as "
        "--set labels.unlabelled=unknown: each id then counts once, with its latest label. If "
        "they are different transactions, name the field that tells them apart in fields.id",
        Span(int(hours.min()) - margin, int(hours.max()) + margin)
        if hours.min() > UNDATED
        else ALWAYS,
    )
