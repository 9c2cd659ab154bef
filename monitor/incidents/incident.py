"""One incident, and the words in which people are told of it."""

from dataclasses import dataclass, field

from monitor.alerts.kinds import KINDS, caveat, change, money
from monitor.incidents.causes import Cause, rank_causes
from monitor.state.schema import Episode

SEVERITIES = ("page", "ticket")


@dataclass
class Incident:
    """Without timestamps its times are no real ones, and only tell whether that has happened."""

    id: str
    model: str
    opened: int
    paged: int | None = None
    resolved: int | None = None
    episodes: list[Episode] = field(default_factory=list)
    """In the order in which they joined."""
    holders: list[Episode] = field(default_factory=list)
    """Those that keep it open: all of a ticket's, and those of a page that are reason to page."""
    extra_cost: float | None = None

    @property
    def severity(self) -> str:
        return "ticket" if self.paged is None else "page"

    @property
    def causes(self) -> list[Cause]:
        return rank_causes(self.holders, self.episodes)

    @property
    def also(self) -> list[str]:
        """The other causes in words, but for one that only says where the first is."""
        if not (causes := self.causes):
            return []
        first = causes[0]
        news = (own for own in causes if (own.kind, own.segment) != ("segment", first.segment))
        return [*dict.fromkeys(own.message for own in news if own.message != first.message)]

    @property
    def description(self) -> str:
        """What changed, why, what it has cost, and what to do."""
        cause, order = next(iter(self.causes), None), list(KINDS)
        lead = min(self.holders, key=lambda e: (bool(e.resolution), order.index(e.alert)))
        if cause and self.paged is None:
            lead = cause.episode  # A ticket's episodes may have nothing to do with each other.
        sentences = [change(lead)]
        if cause and (cause.kind, lead.alert) == ("feature", "feature_shift"):
            # The cause says all that the episode does.
            broken = {own.name for own in cause.episode.suspects if own.broke}
            others = f"It is one of {len(broken)} broken inputs." if len(broken) > 1 else ""
            sentences = [f"The input {cause.message}.", others]
        elif cause and (cause.kind, cause.segment) != ("segment", lead.segment):  # Said already.
            sentences.append(f"Likely cause: {cause.message}.")
        if self.extra_cost:
            sentences.append(f"Extra cost: {money(self.extra_cost)}.")
        if self.resolved is None:
            advice = cause.advice if cause else "Look for a change in the inputs or the traffic."
            sentences += [caveat(lead), advice]
        return " ".join(filter(None, sentences))
