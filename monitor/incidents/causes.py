"""Why an incident happened. A new kind of cause is one more function in `_FINDERS`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from monitor.alerts.kinds import place
from monitor.limits import MAX_FEATURES
from monitor.state.schema import Episode
from monitor.summaries.table import Series

_OUTSIDE = ("fraud_volume", "amounts", "mix", "labels")
_LEAST_SHARE = 0.2
"""A smaller part of a change is within the noise of dividing it."""
_BROKEN = 2 * MAX_FEATURES
"""Outweighs all else."""
_SAYS_WHY = 100
"""The weight of a cause that says why, and not only where: more than all shares together."""


@dataclass(frozen=True)
class Cause:
    episode: Episode
    """The one that shows it."""
    kind: str
    name: str | None
    segment: Series | None
    message: str
    """Follows "Likely cause:"."""
    advice: str
    weight: float
    """The share of the episode's change that it explains. Episodes that agree add up."""
    lasts: bool = False
    """Of an input: it is still broken."""

    @property
    def is_drift(self) -> bool:
        return self.kind == "feature" and self.weight <= _LEAST_SHARE


def rank_causes(holders: Sequence[Episode], episodes: Sequence[Episode]) -> list[Cause]:
    """Likeliest first. What explains the alerts of the `holders` comes before the rest."""
    alerts, is_open = {e.alert for e in holders}, any(not e.resolution for e in holders)
    causes = [own for episode in episodes for find in _FINDERS for own in find(episode)]
    has_break = is_open and any(cause.lasts for cause in causes)

    def rank(alike: list[Cause]) -> tuple[bool, bool, bool, float]:
        holding = [cause for cause in alike if cause.episode.alert in alerts]
        # An input that has only drifted yields to one that is broken, whichever alert shows it.
        holding = [cause for cause in holding if not (has_break and cause.is_drift)]
        relevant = bool(holding) or alike[0].kind not in _OUTSIDE
        # While it is open, what is still broken comes before what has been mended.
        lasts = is_open and any(cause.lasts for cause in alike)
        return bool(holding), relevant, lasts, sum(cause.weight for cause in holding or alike)

    found = defaultdict(list)
    for cause in causes:
        # An input or a release is one cause, wherever it shows.
        where = cause.kind not in ("feature", "version") and cause.segment
        found[cause.kind, cause.name, where].append(cause)
    ranked = sorted(found.values(), key=rank, reverse=True)
    # What the world did meanwhile is not why the model is worse.
    if not (ranked and rank(ranked[0])[1]):
        return []
    return [max(alike, key=lambda cause: rank([cause])) for alike in ranked]


def _version(episode: Episode) -> Iterator[Cause]:
    if (version := episode.version) is not None:
        before = episode.predecessor or "the one before"
        message = f"release {version}, which differs from {before}"
        advice = f"Roll back to {before}." if episode.pages else "Check that this was intended."
        yield Cause(episode, "version", version, episode.segment, message, advice, _SAYS_WHY)


def _segment(episode: Episode) -> Iterator[Cause]:
    # Where the change was not divided, a segment may be only where the world has changed.
    share = episode.parts.get("model", 1 if episode.pages else _LEAST_SHARE)
    if (segment := episode.segment) and share >= _LEAST_SHARE:
        message = f"a change in {place(segment)}"
        advice = "Check that segment's inputs and traffic."
        yield Cause(episode, "segment", segment.field, segment, message, advice, min(share, 1))


def _world(episode: Episode) -> Iterator[Cause]:
    cases = "Look at the largest misses, and at whether the threshold still fits."
    traffic = "If the new traffic will stay, check that the threshold fits it."
    for kind, words, segment, advice in (
        ("fraud_volume", "more fraud", episode.segment, cases),
        ("amounts", "larger amounts", episode.segment, cases),
        ("mix", "a new mix of traffic", episode.mix_segment, traffic),
    ):
        share = episode.parts.get(kind, 0)
        if share >= _LEAST_SHARE and not (episode.pages and share < episode.parts.get("model", 0)):
            where = f", most of all in {place(segment)}" if segment else ""
            part = f"{share:.0%}" if share < 1 else "all"
            message = f"{words}{where} ({part} of the change)"
            yield Cause(episode, kind, None, segment, message, advice, min(share, 1))


def _labels(episode: Episode) -> Iterator[Cause]:
    if episode.alert == "labels_stopped":
        advice = "Check the job that sends them."
        yield Cause(episode, "labels", None, None, "the feed of labels", advice, 1)


def _features(episode: Episode) -> Iterator[Cause]:
    for rank, own in enumerate(episode.suspects, 1):
        # What has only drifted is seldom more than a sign of the other causes.
        weight = _BROKEN - rank if own.broke else min(own.impact, 1) * _LEAST_SHARE
        advice, lasts = "Check what feeds that input.", own.lasts and not episode.resolution
        yield Cause(episode, "feature", own.name, own.segment, own.message, advice, weight, lasts)


_FINDERS = (_features, _version, _segment, _world, _labels)
