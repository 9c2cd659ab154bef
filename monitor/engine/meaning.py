"""Which settings a saved state's events were counted under, and which of those no longer hold."""

from dataclasses import replace
from typing import Any

from monitor.config.settings import Config
from monitor.doubts.meaning import STALE_LABELS, Change, spoiled_by
from monitor.events.fields import source_key
from monitor.metrics.fact import Fact
from monitor.state.schema import State
from monitor.summaries.history import Span
from monitor.time import UNDATED

_OF_FLAGS = ("threshold", "flagged_values", "decisions", "shadow")
_REBUILT = (*_OF_FLAGS, "positive_label", "negative_label", "labels", "labels.flagged", "rates")
"""The ledger has the words that these give a meaning to. It has no other field of an event."""
_OF_LABEL_FIELDS = ("fields.label", "labels.fields.", "labels.all_fraud", "labels.sources.")


def settings_of(config: Config) -> dict[str, Any]:
    """Those that say how an event is read and what it means, where they are not at the default."""
    return {key: value for key, value in _settings(config).items() if value != _DEFAULT.get(key)}


def _settings(config: Config) -> dict[str, Any]:
    labels, registry = config.labels, config.kafka.schema_registry
    settings: dict[str, Any] = {f"fields.{role}": name for role, name in config.fields}
    for prefix, own in {
        "": config,
        **{f"models.{m}.": s for m, s in config.models.items()},
    }.items():
        settings |= {
            prefix + key: getattr(own, key)
            for key in ("threshold", "score_scale", "task", "shadow")
        }
        settings |= {f"{prefix}multiply.{role}": factor for role, factor in own.multiply}
    for model, fields in config.fields_by_model.items():
        settings |= {f"models.{model}.fields.{role}": name for role, name in fields if name}
    for name, source in config.label_sources.items():
        read = {f"fields.{role}": field for role, field in source.fields}
        read["all_fraud"] = source.all_fraud
        if labels and labels.sources:
            words = {"positive_label", "negative_label", "where", "priority"}
            read |= source.model_dump(mode="json", include=words)
        settings |= {f"{source_key(config, name)}.{key}": value for key, value in read.items()}
    if labels:
        settings["labels.flagged"] = labels.flagged
    return settings | {
        "labels": labels is not None,
        "ledger": config.keeps_ledger,
        "positive_label": config.positive_label,
        "negative_label": config.negative_label,
        "flagged_values": sorted(config.flagged_values),
        "decisions": config.decisions,
        "segments": list(config.segments),
        "rates": config.rates,
        "timezone": config.timezone,
        "registry": registry is not None,
    }


_DEFAULT = _settings(Config())


def changes_of(state: State, config: Config, model: str, stale_labels: int = 0) -> list[Change]:
    """What some of a model's events were counted under, and no longer holds."""
    if len(state.meanings) < 2 or model not in state.engine.clocks.models:
        return []
    first, last = state.engine.clocks.models[model]
    now, changes, of_labels = _of_model(state.meanings[-1].settings, model), list[Change](), set()
    for meaning in state.meanings[:-1]:
        then, start = _of_model(meaning.settings, model), max(meaning.start, first)
        for key in sorted(then.keys() & now.keys()):
            if then[key] == now[key]:
                continue
            end = meaning.until or start
            if then["labels"] and now["labels"] and key.startswith(_OF_LABEL_FIELDS):
                of_labels.add(f"{key} (from {then[key]!r} to {now[key]!r})")
                end = min(end, state.labels_read_from)
            kept_from = max(state.ledger_from, _decisions_from(state, key))
            rebuilds = config.keeps_ledger and key in _REBUILT and end > kept_from
            change = Change(key, then[key], now[key], Span(start, end), rebuilds)
            before = [own for own in changes if own[:3] == change[:3] and own.period.end == start]
            if start < end and start <= last:
                changes = [own for own in changes if own not in before]
                changes.append(change._replace(period=Span([*before, change][0].period.start, end)))
    if stale_labels and config.labels and first < (end := state.meanings[-1].start):
        named = " and ".join(sorted(of_labels)) or "their fields or class names"
        changes.append(Change(STALE_LABELS, stale_labels, named, Span(first, end)))
    return changes


def spoiling(state: State, config: Config, model: str, facts: Fact = ~Fact.NONE) -> list[Change]:
    """The changes that put any of these facts in doubt."""
    task, outcomes = state.names.tasks.get(model, "binary"), state.engine.history.trend["outcomes"]
    changes = changes_of(state, config, model)
    return [own for own in changes if spoiled_by(own, model, task, config, outcomes) & facts]


def unlike_until(state: State, config: Config, model: str) -> int:
    """Flags or labels from before this time meant something else, and make no baseline."""
    changes = spoiling(state, config, model, Fact.TRUTHS)
    return max((change.period.end for change in changes), default=UNDATED)


def redo(state: State, config: Config, since: int) -> None:
    """Notes that a rebuild has given the present meaning to what the ledger has from `since`."""
    now = settings_of(config)
    for setting in _REBUILT:
        edge, meanings = max(since, _decisions_from(state, setting)), []
        for meaning in state.meanings:
            redone = {k: v for k, v in meaning.settings.items() if not _sets(k, setting)}
            redone |= {k: v for k, v in now.items() if _sets(k, setting)}
            if meaning.until is None or meaning.until <= edge or redone == meaning.settings:
                meanings.append(meaning)
                continue
            if meaning.start < edge:
                meanings.append(replace(meaning, until=edge))
            meanings.append(replace(meaning, settings=redone, start=max(meaning.start, edge)))
        state.meanings = meanings


def _sets(key: str, setting: str) -> bool:
    return key == setting or (key.startswith("models.") and key.endswith(f".{setting}"))


def _of_model(settings: dict[str, Any], model: str) -> dict[str, Any]:
    """Those of `labels` are there only with it."""
    prefix = f"models.{model}."
    own = {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}
    of_labels = {"labels.flagged": None} if settings.get("labels") else {}
    every = _DEFAULT | of_labels | settings | own
    return {k: v for k, v in every.items() if every["labels"] or not k.startswith("labels.")}


def _decisions_from(state: State, setting: str) -> int:
    """The first release's ledger kept no decisions, so a replay leaves its flags as they were."""
    files = state.ledger.all_files if state.ledger else ()
    ends = (file.last + 1 for file in files if file.unknown_decisions and setting in _OF_FLAGS)
    return max(ends, default=UNDATED)
