"""A bounded number of places for names, which go to the busiest and the most recent."""

import heapq

from monitor.events.batch import (
    NO_VALUE,
    OTHER,
)
from monitor.limits import (
    QUORUM,
)
from monitor.state.schema import Places, Usage

ALWAYS_PLACED = (NO_VALUE, OTHER, "")
_CONTENDERS = 10
"""Times the limit. Of a batch's new names, only so many of the busiest can get a place."""

Seen = dict[str, Usage]


def is_placed(name: str, places: Places) -> bool:
    return name in places.held or name in ALWAYS_PLACED


def take_places(places: Places, seen: Seen, limit: int, clock: int, patience: int) -> None:
    """A new name takes a free place, or that of a name which has been silent for `patience`, or of
    one with half its events or fewer. Names of a few events give way first."""
    held, waiting = places.held, places.waiting
    for name in seen.keys() & held.keys():
        last, events, first = zip(held[name], seen[name], strict=True)
        held[name] = Usage(max(last), sum(events), min(first))
    counts = {
        name: own.events + waiting.get(name, 0) for name, own in seen.items() if name not in held
    }
    for name in heapq.nsmallest(len(held) - limit, held, key=lambda name: held[name].events):
        del held[name]
    weakest = None
    for name in heapq.nlargest(_CONTENDERS * limit, counts, key=counts.__getitem__):
        new = seen[name]._replace(events=counts[name])
        if len(held) >= limit:
            quietest, lightest = weakest = weakest or _weakest(held)
            now = new.last_seen if held[quietest].events < QUORUM else min(new.last_seen, clock)
            if held[quietest].last_seen < now - patience:
                del held[quietest]
            elif new.events >= max(2 * held[lightest].events, QUORUM):
                del held[lightest]
            else:
                waiting[name] = new.events
                continue
        held[name], weakest = new, None
        waiting.pop(name, None)
    if len(waiting) > limit:
        places.waiting = dict(heapq.nlargest(limit, waiting.items(), key=lambda item: item[1]))


def _weakest(held: Seen) -> tuple[str, str]:
    quietest = min(held, key=lambda name: (held[name].events >= QUORUM, held[name].last_seen))
    return quietest, min(held, key=lambda name: held[name].events)
