"""Models come and go: one takes over from another, or retires after a silence."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.alerts.measures import periods_of
from monitor.arrays import Ints
from monitor.config.settings import Task
from monitor.limits import QUORUM
from monitor.state.schema import AlertsState
from monitor.summaries.store import Store
from monitor.summaries.table import Table, between
from monitor.summaries.tables.periods import SLOT
from monitor.time import DAY, HOUR, UNDATED, WEEK

_ENOUGH = 50
"""Events, to tell by."""
_LEFT = 0.15
"""The old model may keep a canary's share."""
_ALIKE = 5
"""Day and night may differ by this factor."""


class Turn(NamedTuple):
    """A model retires, or returns."""

    time: int
    retired: bool


def note_turns(state: AlertsState, store: Store, window: int) -> dict[str, list[Turn]]:
    """By model, for the hours that have closed since the last call. One retires once it has been
    silent for the `window` while others went on."""
    models, totals = state.models, partial(store.timeline, "periods")
    hours = {
        name: periods_of(between(totals(name), model.last_seen + HOUR, state.closed_until), HOUR)[0]
        for name, model in models.items()
    }
    anyone = np.unique(np.concatenate([np.zeros(0, np.int64), *hours.values()]))
    found = {}
    for name, model in models.items():
        # One that has been replaced, or taken back, need not be waited for.
        kin = (n for n, own in models.items() if name == own.predecessor or n == model.predecessor)
        instead = np.unique(np.concatenate([anyone[:0], *(hours[other] for other in kin)]))
        ways = (anyone, window), (instead, DAY)
        found[name] = sorted(
            {turn for way in ways for turn in _turns(model.last_seen, hours[name], *way)},
            key=lambda turn: (turn.time, not turn.retired),  # It may return that very hour.
        )
        model.last_seen = int(hours[name].max(initial=model.last_seen))
    return found


def _turns(last_seen: int, own: Ints, anyone: Ints, window: int) -> Iterator[Turn]:
    """When a model retires and returns, from the newly closed hours that have its events and
    those that have anyone's. `last_seen` is its latest hour before those.

    >>> hours = np.arange(6) * HOUR
    >>> [(time // HOUR, retired) for time, retired in _turns(UNDATED, hours[::5], hours, HOUR)]
    [(0, False), (3, True), (5, False)]
    """
    edges = np.concatenate([[last_seen], own, [-UNDATED]])
    for gap in np.flatnonzero(np.diff(edges) > window + HOUR):
        before, after = edges[gap : gap + 2].tolist()
        witness = np.searchsorted(anyone, before + HOUR + window)
        if before > UNDATED and witness < len(anyone) and anyone[witness] < after:
            yield Turn(int(anyone[witness]) + HOUR, retired=True)
        if after < -UNDATED:
            yield Turn(after, retired=False)


def note_successors(
    state: AlertsState, store: Store, tasks: Mapping[str, Task], judged: int
) -> set[str]:
    """The models that have just taken over from another, which they can in their first week."""
    models, found, until = state.models, set(), state.watermark // SLOT * SLOT
    traffic = partial(store.timeline, "traffic")
    for name, model in models.items():
        if model.began == UNDATED and (rows := between(traffic(name), 0, until)):
            begun = rows["time"][rows["events"].cumsum() >= QUORUM]
            model.began = int(begun[0]) if len(begun) else UNDATED
    for name, model in models.items():
        if model.predecessor or model.began + WEEK <= judged:
            continue
        new = between(traffic(name), model.began, min(until, model.began + WEEK))
        older = (n for n, own in models.items() if UNDATED < own.began < model.began)
        alike = (other for other in older if tasks[other] == tasks[name])
        times = ((_takeover(new, traffic(other), model.began), other) for other in alike)
        if first := min(((time, other) for time, other in times if time), default=None):
            model.took_over, model.predecessor = first
            found.add(name)
    return found


def _takeover(new: Table, old: Table, began: int) -> int | None:
    """When one model's `traffic` first showed that it had taken the place of another's: the old
    one ran until the new one began, is now all but silent, and had about as many events."""
    before = between(old, began - DAY, began + SLOT)
    if not (new and before):
        return None
    ends, counted = new["time"] + SLOT, new["events"].cumsum()
    first = np.searchsorted(counted, counted - _ENOUGH, "right").clip(max=len(new) - 1)
    starts, own = new["time"][first], counted - counted[first] + new["events"][first]
    so_far = np.r_[0, old["events"].cumsum()]
    other = so_far[old["time"].searchsorted(ends)] - so_far[old["time"].searchsorted(starts)]
    usual = before["events"].sum() / (began + SLOT - before["time"][0]) * (ends - starts)
    took = (
        (own >= _ENOUGH) & (other < _LEFT * own) & (own < _ALIKE * usual) & (usual < _ALIKE * own)
    )
    took &= began - before["time"][-1] <= HOUR + ends - starts
    return int(ends[took.argmax()]) if took.any() else None
