"""What the outputs are told of the alerts at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from monitor.alerts.detector import Readiness
from monitor.alerts.kinds import KINDS
from monitor.doubts import Doubt
from monitor.state.schema import Episode, Suspect
from monitor.summaries.history import FOREVER


@dataclass(frozen=True)
class AlertStatus:
    episodes: tuple[Episode, ...] = ()
    """Oldest first."""
    firing: dict[tuple[str, str], bool] = field(default_factory=dict)
    """By (model, alert), for every alert that applies to the model."""
    detectors: dict[tuple[str, str], Readiness] = field(default_factory=dict)
    stopped: frozenset[str] = frozenset()
    """The sources of labels that are overdue. "" is the one with no name."""
    psi: dict[str, float] = field(default_factory=dict)
    """The population stability index of the latest whole day's scores, once it has a baseline."""

    def broken_inputs(self, model: str) -> list[Suspect]:
        still_open = (e for e in self.episodes if e.model == model and e.resolution is None)
        return [own for episode in still_open for own in episode.suspects if own.lasts]

    def without_doubted(self, doubts: Sequence[Doubt], maturity: int) -> "AlertStatus":
        """Without the episodes that labels which are still missing would have raised by now."""
        lasting = [doubt for doubt in doubts if doubt.period.end == FOREVER]

        def misled(episode: Episode) -> bool:
            return any(
                doubt.model == episode.model
                and doubt.spoils & KINDS[episode.alert].misled_by
                and (episode.opened or FOREVER) >= doubt.period.start + maturity
                for doubt in lasting
            )

        silenced = {(e.model, e.alert): misled(e) for e in self.episodes}
        firing = {key: on and not silenced.get(key) for key, on in self.firing.items()}
        return replace(self, episodes=tuple(filterfalse(misled, self.episodes)), firing=firing)
