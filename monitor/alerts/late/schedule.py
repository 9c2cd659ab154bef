"""The moments at which cohorts are judged: the same in a live run and in a report."""

from collections.abc import Iterator

import numpy as np
from msgspec import field

from monitor.alerts.detector import View
from monitor.events.batch import Truth
from monitor.labels.rhythm import silences_of_any
from monitor.labels.triangle import Triangle
from monitor.state.cache import Cache
from monitor.summaries.cohort_grid import MAX_COHORTS
from monitor.time import HOUR, MINUTE, UNDATED

FINEST_STEP = 30 * MINUTE
"""On a finer grid labels mature within 8 hours, and the alerts simply wait for them."""
SHORTEST_STRIDE = 3 * HOUR


class Schedule(Cache):
    judged_until: int = UNDATED
    stalls: list[tuple[int, int]] = field(default_factory=list)
    """When the label feed was silent for longer than is normal."""
    crowded: list[tuple[int, int]] = field(default_factory=list)

    def due(self, view: View) -> Iterator[Triangle]:
        """The model's cohorts as they were known at each moment that has passed since the last."""
        delays, stride = view.delays, max(view.delays.step, SHORTEST_STRIDE)
        until = delays.labelled_until(view.progress) // stride * stride
        if until <= self.judged_until:
            return
        self._note_stalls(view, until)
        self._note_crowds(view, until)
        cells = view.timelines.inherited(delays.cells_of, "cohort")
        # Past the model's last prediction and its labels, there is nothing more to learn.
        wait = (delays.maturity() or 0) + stride
        last = min(until, int(cells["known"].max()) + wait) if cells else 0
        start = min(map(delays.start_of, view.timelines.lineage))
        first = max(self.judged_until, start, view.began) // stride * stride + stride
        self.judged_until = until
        gaps = [(gap.start, gap.end) for gap in view.progress.gaps_of(view.model) if gap.end]
        stalls = self.stalls + gaps
        for now in range(first, last + 1, stride):
            stalled = any(began < now <= ended for began, ended in stalls)
            if not stalled and (triangle := delays.triangle(cells, start, now)):
                for began, ended in stalls + view.progress.incomplete(view.model):
                    # If their catches were lost, their misses would look like a drop.
                    if ended < now:
                        triangle.leave_out(triangle.between(began - triangle.step, ended))
                for began, ended in view.ignored + self.crowded:
                    triangle.leave_out(triangle.between(began, ended))
                yield triangle

    def _note_crowds(self, view: View, until: int) -> None:
        """An hour with far more frauds than any other is one card's doing."""
        rows, kept_from = view.timelines.totals, until - MAX_COHORTS * view.delays.step
        hours = []
        if frauds := rows.take(rows["outcome"] // 2 == Truth.FRAUD):
            frauds = frauds.with_keys(time=frauds["time"] // HOUR * HOUR).summed("time")
            crowded = frauds["events"] > 4 * np.quantile(frauds["events"], 0.9) + 30
            hours = frauds["time"][crowded].tolist()
        spans = {*self.crowded, *((hour, hour + HOUR) for hour in hours)}
        self.crowded = sorted(span for span in spans if span[1] > kept_from)

    def _note_stalls(self, view: View, until: int) -> None:
        delays = view.delays
        found = silences_of_any(delays, view.progress, self.judged_until, until)
        stalls = dict(self.stalls) | {s.start: s.end for s in found if s.end is not None}
        kept_from = min(self.judged_until, until) - MAX_COHORTS * delays.step
        # A pause shorter than a cohort hides no more than a feed's usual batching does.
        self.stalls = [(a, b) for a, b in stalls.items() if b > kept_from and b - a >= delays.step]


def applies(view: View) -> bool:
    delays = view.delays
    if not view.late or view.timelines.task != "binary" or view.model not in delays.models:
        return False
    return bool(delays.has_ages and delays.step >= FINEST_STEP)
