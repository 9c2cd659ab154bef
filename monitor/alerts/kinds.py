"""Every alert, declared once. The outputs and the reference page follow from this."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from monitor.metrics.fact import Fact
from monitor.time import SECOND, format_duration, format_time

if TYPE_CHECKING:
    from monitor.state.schema import Episode
    from monitor.summaries.table import Series

Unit = Literal["share", "cost per event", "error", "seconds"]


@dataclass(frozen=True)
class AlertKind:
    name: str
    meaning: str
    unit: Unit
    """Of an episode's `baseline` and `current`."""
    wording: str
    """An episode in plain words, with places for `baseline`, `current`, and the way that it went:
    `moved` or `side`."""
    drift: bool = True
    """Judged against a learned baseline, and so within the false-alarm budget."""
    follows_threshold: bool = True
    """A changed threshold restarts its baseline."""
    misled_by: Fact = Fact.NONE
    """The labels whose absence can raise it for nothing."""

    def format(self, value: float | None) -> str:
        if value is None:
            return "unknown"
        if self.unit == "seconds":
            return format_duration(round(value * SECOND))
        return f"{100 * value:.3g}%" if self.unit == "share" else money(value)


KINDS = {
    kind.name: kind
    for kind in (
        AlertKind(
            "recall_drop",
            "The model catches a smaller share of the fraud than it used to.",
            "share",
            "Recall {moved} from {baseline} to {current}",
            misled_by=Fact.CATCHES | Fact.UNBLOCKED,
        ),
        AlertKind(
            "cost_rise",
            "The model's mistakes cost more per event than they used to.",
            "cost per event",
            "Cost per event {moved} from {baseline} to {current}",
            misled_by=Fact.CATCHES | Fact.PASSES,
        ),
        AlertKind(
            "false_positive_rise",
            "A larger share of legitimate events is flagged than before.",
            "share",
            "The false positive rate {moved} from {baseline} to {current}",
            misled_by=Fact.CATCHES | Fact.PASSES | Fact.UNBLOCKED,
        ),
        AlertKind(
            "error_rise",
            "A regression model's mean absolute error is larger than it used to be.",
            "error",
            "Mean absolute error {moved} from {baseline} to {current}",
            follows_threshold=False,
        ),
        AlertKind(
            "bias_shift",
            "A regression model's mean error, prediction less actual, has moved up or down.",
            "error",
            "The mean error {moved} from {baseline} to {current}",
            follows_threshold=False,
        ),
        AlertKind(
            "flag_rate_shift",
            "The share of events that is flagged has moved, up or down. Needs no labels.",
            "share",
            "The flag rate {moved} from {baseline} to {current}",
        ),
        AlertKind(
            "score_shift",
            "The share of scores above one of their usual quantiles has moved. Needs no labels.",
            "share",
            "Scores shifted: {current} were above a level that {baseline} used to pass",
            follows_threshold=False,
        ),
        AlertKind(
            "feature_shift",
            "An input is missing or stuck, or has changed unit, type or names. Needs no labels.",
            "share",
            "{inputs} broken",
            follows_threshold=False,
        ),
        AlertKind(
            "recall_floor",
            "The whole interval of recall is below `alerts.min_recall`.",
            "share",
            "Recall was {current}, {side} the floor of {baseline}",
            misled_by=Fact.CATCHES | Fact.UNBLOCKED,
            drift=False,
        ),
        AlertKind(
            "cost_ceiling",
            "The whole interval of the cost per event is above `alerts.max_cost_per_event`.",
            "cost per event",
            "Cost per event was {current}, {side} the ceiling of {baseline}",
            misled_by=Fact.CATCHES | Fact.PASSES | Fact.UNBLOCKED,
            drift=False,
        ),
        AlertKind(
            "flag_rate_floor",
            "The whole interval of the flag rate is below `alerts.min_flag_rate`.",
            "share",
            "The flag rate was {current}, {side} the floor of {baseline}",
            drift=False,
        ),
        AlertKind(
            "flag_rate_ceiling",
            "The whole interval of the flag rate is above `alerts.max_flag_rate`.",
            "share",
            "The flag rate was {current}, {side} the ceiling of {baseline}",
            drift=False,
        ),
        AlertKind(
            "labels_stopped",
            "Labels, or those of one kind, have been missing for longer than their rhythm allows.",
            "seconds",
            "Labels were missing for {current}, where up to {baseline} is normal",
            drift=False,
            follows_threshold=False,
        ),
    )
}

RESOLUTIONS = {
    "recovered": "The figure is back at its baseline, or within its limit.",
    "accepted": "`alerts.baseline_from` made the new level normal.",
    "settled": "It lasted two weeks with no sign that the model is worse, and is the new baseline.",
    "restarted": "A setting such as the threshold or a cost changed, so the baseline starts anew.",
    "retired": "The model or the segment fell silent while others went on.",
    "unconfirmed": "The labels that came later did not bear it out.",
    "removed": "The settings no longer ask for this alert.",
}


def describe(episode: "Episode") -> str:
    """What happened, in a sentence or two. Plain text, which quotes the user's segment names."""
    cost = episode.extra_cost or 0
    sentences = change(episode), f"Extra cost: {money(cost)}." if cost > 0 else "", caveat(episode)
    return " ".join(filter(None, sentences))


def change(episode: "Episode") -> str:
    """The words for a direction follow the figures, so they cannot contradict them."""
    kind, before, now = KINDS[episode.alert], episode.baseline, episode.current
    if before is None or now is None:
        text = f"The data pointed to {kind.name.replace('_', ' ')} of unknown size"
    else:
        baseline, current = kind.format(before), kind.format(now)
        way = ("rose", "above") if now > before else ("fell", "below")
        moved, side = ("went", "at") if baseline == current else way
        broken = [own.name for own in episode.suspects if own.broke]
        inputs = f"The input {broken[0]} has" if len(broken) == 1 else f"{len(broken)} inputs have"
        words = {"moved": moved, "side": side, "inputs": inputs}
        text = kind.wording.format(baseline=baseline, current=current, **words)
        text += " at best" * episode.at_best
    if episode.segment:
        text += f" for {place(episode.segment)}"
    if episode.source:
        text += f" for the source {episode.source}"
    if start := format_time(episode.change_start):
        text += f", starting about {start[:10]} {start[11:16]} UTC"
    return text + "."


def caveat(episode: "Episode") -> str:
    is_open = episode.resolution is None
    return "Provisional until mature labels confirm it." if episode.provisional and is_open else ""


def place(segment: "Series") -> str:
    return f"{segment.field} = {segment.value}"


def money(value: float) -> str:
    """
    >>> [money(value) for value in (0.1234, 999.4, 999.7, 12345.6)]
    ['0.123', '999', '1,000', '12,346']
    """
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
