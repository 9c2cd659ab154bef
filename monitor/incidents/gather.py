"""Which episodes make one incident.

Only the times at which episodes opened, paged and resolved decide that. Those never change, so an
incident is the same live, after a restart and in a backtest.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from monitor.incidents.cost import extra_cost
from monitor.incidents.incident import Incident
from monitor.state.schema import Episode
from monitor.summaries.history import FOREVER
from monitor.time import UNDATED, WEEK

_LINGERS = WEEK
"""Recovery takes days to prove. What outlasts a page by more than this is a matter of its own."""


def gather(episodes: Sequence[Episode], now: int, shadows: Container[str] = ()) -> list[Incident]:
    """Oldest first. A shadow decides nothing, so its faults can wait, and are only tickets."""
    by_model = defaultdict(list)
    for episode in episodes:
        muted = episode.model in shadows
        by_model[episode.model].append(
            replace(episode, pages=False, paged=None) if muted else episode
        )
    incidents = [incident for own in by_model.values() for incident in _of_one_model(own, now)]
    return sorted(incidents, key=lambda incident: (incident.opened, incident.model))


def _of_one_model(episodes: list[Episode], now: int) -> list[Incident]:
    incidents: list[Incident] = []
    begun, end = Counter[str](), -FOREVER
    for time, pages, episode in sorted(_calls(episodes, now), key=lambda call: call[:2]):
        if time > end:
            begun[episode.id] += 1
            again = f"-{begun[episode.id]}" if begun[episode.id] > 1 else ""
            incidents.append(Incident(episode.id + again, episode.model, time))
        incident = incidents[-1]
        if pages and incident.paged is None:
            incident.paged, incident.holders, end = time, [], time
        if episode not in incident.episodes:
            incident.episodes.append(episode)
        # A page ends with its reasons, so that a lasting ticket cannot hide the next failure.
        if pages or incident.paged is None:
            incident.holders.append(episode)
            end = max(end, time, _end(episode))
        incident.resolved = end if end < FOREVER else None
    for before, incident in zip([None, *incidents], incidents, strict=False):
        incident.extra_cost = extra_cost(incident.episodes, before.episodes if before else [])
    return incidents


def _calls(episodes: list[Episode], now: int) -> Iterator[tuple[int, bool, Episode]]:
    """Each time that an episode calls for attention, and whether by a page."""
    ends = sorted(_end(episode) for episode in episodes if episode.pages)
    spans = pairwise([*ends, now])
    lulls = [end + _LINGERS for end, later in spans if end + _LINGERS <= min(later, now)]
    for episode in episodes:
        # Without timestamps, all that is known is that what is over came before what is not.
        undated = UNDATED - bool(episode.resolution)
        opened, end = episode.opened or undated, _end(episode)
        yield opened, False, episode
        if episode.pages and (paged := episode.paged or undated) <= end:
            yield paged, True, episode
        if episode.opened and end - opened > _LINGERS:
            yield from ((time, False, episode) for time in lulls if opened < time < end)


def _end(episode: Episode) -> int:
    return episode.resolved or (UNDATED - 1 if episode.resolution else FOREVER)
