"""Which fields are read, which must be there, and what to say when one is not."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from monitor.config.settings import Config, LabelSource, Task
from monitor.errors import InputError
from monitor.events.features.paths import Pattern
from monitor.events.names import Spare, nearest, printable
from monitor.events.values import NUMBER

Sources = bool | tuple[str, ...]
"""Which sources of labels an input is read for: none, all, or these."""

LISTS = "In a list, [0] is the first item, and [*] makes an event of each."

_COMMON = ("timestamp", "model", "weight", "version")
_DISPENSABLE = {"amount", "version", "entity", "currency"}
"""An event that lacks one of these still counts."""
_OF_CLASSIFIERS = {"score", "decision", "label"}
_FIELDS_SHOWN = 40


class Field(NamedTuple):
    name: str
    setting: str
    """The key that gives the name."""
    advice: str = ""
    """Another way out, if the field is missing."""


def spare_ids(config: Config) -> list[Spare]:
    """Without `labels`, ids only show whether they repeat. One may lie beside the score."""
    fields = config.fields
    beside = (
        fields.id
        if "id" in fields.model_fields_set
        else re.sub(r"[^.]*$", "id", fields.score, count=1)
    )
    return [] if config.labels else [Spare(fields.id), Spare(beside)]


def sources_of(config: Config, labels: Sources = True) -> dict[str, LabelSource]:
    every = config.label_sources if labels else {}
    return {name: every[name] for name in labels} if isinstance(labels, tuple) else every


def label_fields(config: Config, role: str, labels: Sources = True) -> list[str]:
    """Its names in those sources."""
    return [*dict.fromkeys(getattr(s.fields, role) for s in sources_of(config, labels).values())]


def source_key(config: Config, source: str) -> str:
    """Where its settings are."""
    return f"labels.sources.{source}" if config.labels and config.labels.sources else "labels"


def wanted(
    config: Config, *, predictions: bool = True, labels: Sources = False, bulk: bool = False
) -> list[str]:
    """The names of the fields that a format has to read. In `bulk`, an id that nobody has named is
    not worth its cost."""
    sources = sources_of(config, labels).values()
    names = [name for own in sources for name in (*dict(own.fields).values(), *own.where)]
    if predictions:
        roles = dict.fromkeys(_roles(config, "binary") + _roles(config, "regression"))
        names += [*(getattr(config.fields, role) for role in roles), *config.segments]
        names += [name for own in config.fields_by_model.values() for _, name in own]
        names += spare_ids(config) if "id" in config.fields.model_fields_set or not bulk else []
    return list(dict.fromkeys(filter(None, names)))


def in_tables(names: Iterable[str], config: Config) -> list[str]:
    """The wanted names, and the inputs: a table's rows cannot be read whole later on."""
    return [*map(Pattern, config.features), *names]


def _roles(config: Config, task: Task) -> tuple[str, ...]:
    if task != "binary":
        return (*_COMMON, "prediction", "actual")
    joined = ("id", "blocked") if config.keeps_ledger else ("blocked",) * bool(config.decisions)
    return (*_COMMON, "score", "label", "decision", "amount", "entity", "currency", *joined)


def may_be_regression(config: Config) -> bool:
    """Whether a row with no score can be one. Else a misspelt score would pass unnoticed."""
    named = config.fields.model_fields_set
    return "prediction" in named or not named & _OF_CLASSIFIERS


def required(config: Config, kind: Task) -> list[Field]:
    """What each row must have, if only as null: else a misspelt name would change the figures."""
    named = config.fields.model_fields_set - _DISPENSABLE
    if kind != "binary":
        needed = named | {"prediction", "actual"}
    else:
        needed = (named - {"label"}) | {"id"} if config.labels else named | {"label"}
    return [role_field(config, role) for role in _roles(config, kind) if role in needed]


def required_of_labels(config: Config, source: str) -> list[Field]:
    own, key = config.label_sources[source], source_key(config, source)
    fields, named = [Field(own.fields.id, f"{key}.fields.id")], own.fields.model_fields_set
    if not own.all_fraud or "label" in named:
        advice = f"If every row of the feed is a fraud, use --set {key}.all_fraud=true."
        fields.append(Field(own.fields.label, f"{key}.fields.label", advice))
    if "timestamp" in named:
        fields.append(Field(own.fields.timestamp, f"{key}.fields.timestamp"))
    return fields + [Field(name, f"{key}.where") for name in own.where]


def role_field(config: Config, role: str) -> Field:
    advice = {
        "label": "An event with no label yet has null there. If labels come apart from "
        "predictions, add a `labels` section.",
        "actual": "If the prediction is a classifier's score, name it in fields.score instead.",
        "score": "A model with no score needs fields.decision, or fields.prediction.",
    }
    return Field(getattr(config.fields, role), f"fields.{role}", advice.get(role, ""))


def missing_hint(field: Field, found: Sequence[str], config: Config) -> str:
    shown = ", ".join(printable(name) for name in found[:_FIELDS_SHOWN]) or "none"
    more = f" and {len(found) - _FIELDS_SHOWN} more" if len(found) > _FIELDS_SHOWN else ""
    taken = set(wanted(config, labels=True)) - {config.fields.prediction, config.fields.actual}
    guess = nearest(field.name, [name for name in found[:1000] if name not in taken]) or "NAME"
    if field.setting == "segments":
        guess = ",".join(guess if name == field.name else name for name in config.segments)
    fix = "--set " + shlex.quote(f"{field.setting}={guess}")
    fix = f"{field.setting}: {guess}?" if field.setting.endswith(".where") else f"{fix}."
    if any(re.fullmatch(NUMBER, name) for name in found[:_FIELDS_SHOWN]):
        fix += f" If the file has no header, name its {len(found)} columns in files.columns."
    if "[" in guess:
        fix += f" {LISTS}"
    return (
        f"There is no field `{field.name}`. Fields found: {shown}{more}. "
        f"Name the right one with {fix} {field.advice}"
    ).strip()


def check_columns(
    present: Collection[str],
    found: Callable[[], Sequence[str]],
    config: Config,
    *,
    labels: Sources = False,
) -> None:
    """Raises InputError if a table with the `present` fields is of no use to any model."""
    fields = config.fields
    if any(own.score in present for own in config.fields_by_model.values()):
        present = {*present, fields.score, fields.model}
    scored = fields.score in present or fields.decision in present
    predicts = not scored and fields.prediction in present and may_be_regression(config)
    usual: Task = "regression" if predicts else "binary"
    tasks = [model.task or usual for model in (config, *config.models.values())]
    needs = [required_of_labels(config, source) for source in sources_of(config, labels)]
    needs = needs or [_columns_for(config, task, scored) for task in tasks]
    lacks = [[field for field in own if field.name not in present] for own in needs]
    if all(lacks):
        raise InputError(
            missing_hint(min(lacks, key=len)[0] if labels else lacks[0][0], found(), config)
        )


def _columns_for(config: Config, kind: Task, scored: bool) -> list[Field]:
    fields = required(config, kind)
    if kind == "binary" and not scored:
        fields.insert(0, role_field(config, "score"))
    if kind == "binary" and _needs_amount(config):
        fields.append(role_field(config, "amount"))
    fields += [role_field(config, role) for role in _of_other_tasks(config, kind)]
    named = (role for role in _roles(config, kind) if getattr(config.fields, role))
    fields += [role_field(config, role) for role in named if role in _DISPENSABLE - {"amount"}]
    fields += [Field(name, "segments") for name in config.segments]
    return fields


def _of_other_tasks(config: Config, task: Task) -> list[str]:
    """Roles that are named though this task has no use for them, in a config for one task."""
    named = config.fields.model_fields_set
    if any(model.task for model in (config, *config.models.values())):
        return []
    if "prediction" in named and named & _OF_CLASSIFIERS:
        return []
    other = _roles(config, "regression" if task == "binary" else "binary")
    return [role for role in other if role in named and role not in _roles(config, task)]


def _needs_amount(config: Config) -> bool:
    """Costs set for one model say nothing of a file that may hold only the others."""
    priced = any(price.per_amount for _, price in config.cost)
    return priced or "amount" in config.fields.model_fields_set
