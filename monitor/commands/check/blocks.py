"""What `monitor check` shows of each topic and model, with notes where no doubt would tell."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from monitor.config.settings import FEED, Config
from monitor.events.batch import Batch, BinaryEvents, Rows, Text, Truth
from monitor.events.columns import Columns
from monitor.events.features.paths import Pattern
from monitor.events.fields import Field, missing_hint, wanted
from monitor.events.paths import flat
from monitor.events.policy import Policy
from monitor.events.values import NULL_WORDS, distinct, word
from monitor.outputs.as_json import Json
from monitor.outputs.formats import number
from monitor.outputs.terminal.layout import Block, Grid, Heading, Paragraph
from monitor.outputs.terminal.models import settings_blocks
from monitor.summaries.windows import ALL
from monitor.time import format_time

RECORD_TIMES = "so times are those of the Kafka records. Name their own with"

_EVENTS_SHOWN, _WORDS_SHOWN, _MODELS_SHOWN, _INPUTS_SHOWN = 3, 20, 10, 50
_ENOUGH_FOR_A_FRAUD = 200
_VALUES = ("model", "score", "flagged", "truth", "amount", "prediction", "actual", "fraud")


def note(text: str) -> Paragraph:
    return Paragraph(f"Note: {text}", "yellow")


def topic_blocks(config: Config, topic: str, columns: Columns, batch: Batch) -> Iterator[Block]:
    for task, events in batch.predictions.items():
        yield Paragraph(f"{len(events):,} {task} predictions.")
    yield from label_blocks([batch])
    for name, count in batch.bad_values.items():
        yield Paragraph(f"{count:,} count without `{name}`, which could not be read.", "yellow")
    yield Grid("Fields", ["role", "field", "with a value"], [*_roles(config, topic, columns)])
    if batch.binary and Policy.of(config).rules:
        yield from _decisions(config, columns)
    if batch.features:
        yield from _inputs(config, batch)
    for kind, rows in (batch.predictions | {"label": batch.labels}).items():
        if rows:
            yield _examples(f"The last {kind} events, as read", rows)
    yield from map(note, _absences(config, columns, batch))


def label_blocks(batches: Sequence[Batch]) -> Iterator[Block]:
    """With the rejects of any kind."""
    labels, frauds, passed = Counter[str](), Counter[str](), Counter[str]()
    for batch in batches:
        if own := batch.labels:
            labels.update({name: len(times) for name, times in own.times_by_source()})
            frauds.update(
                {name: len(times) for name, times in own.take(own.fraud).times_by_source()}
            )
        passed.update({own.sources.names[0]: len(own) for own in batch.passed_over})
    for name in labels | passed:
        whose = "" if name == FEED else f"Source {name}: "
        left = f" {passed[name]:,} rows were passed over by `where`." if passed[name] else ""
        yield Paragraph(f"{whose}{labels[name]:,} labels, {frauds[name]:,} of fraud.{left}")
    for rejects in sorted((r for own in batches for r in own.rejects), key=len, reverse=True):
        yield Paragraph(f"{len(rejects):,} rejected: {rejects.reason}", "yellow")
        yield Paragraph(rejects.hint, indent=2)


def model_blocks(report: Json) -> Iterator[Block]:
    binary = {name: own for name, own in report["models"].items() if own["task"] == "binary"}
    for name, model in list(binary.items())[:_MODELS_SHOWN]:
        if not (window := model.get("current", model["windows"]).get(ALL)):
            continue
        yield Heading(f"Model {name}: {window['events']:,} events")
        yield from settings_blocks(model)
        rate, mean = window["flag_rate"], number(window["mean_score"])
        yield Paragraph(f"Mean score: {mean}. Flag rate: {number(rate)}.")
        if rate is not None and not 0 < rate <= 0.5:
            yield note(
                f"{f'{rate:.1%}' if rate else 'Nothing'} is flagged by {name}. Check --set "
                "threshold=NUMBER or, for decisions, --set flagged_values=WORD,WORD."
            )
        if (frauds := window.get("fraud_rate")) is not None:
            labelled = window["events"] - window["unlabelled"]
            yield Paragraph(f"Fraud rate: {number(frauds)}, of {labelled:,} labels.")
            if not frauds and labelled >= _ENOUGH_FOR_A_FRAUD:
                yield note(
                    f"None of {labelled:,} labels is fraud. Fraud may be that rare; but an event "
                    "whose label is not known yet must have null, not 0."
                )


def _with_a_value(columns: Columns, name: str) -> int:
    return len(flat(own)) - flat(own).null_count if (own := columns.values.get(name)) else 0


def _absences(config: Config, columns: Columns, batch: Batch) -> Iterator[str]:
    """Fields that may be left out, so that a misspelt one causes no reject."""
    fields = config.fields
    for rows, name, effect in (
        (batch.size, fields.timestamp, f"{RECORD_TIMES} --set fields.timestamp=NAME"),
        (batch.regression, fields.actual, "so no error can be measured"),
        (
            not config.labels and batch.binary,
            fields.label,
            "so recall cannot be measured. If labels come apart, add a `labels` section",
        ),
        (
            any(price.per_amount for _, price in config.cost) and batch.binary,
            fields.amount,
            "which the costs need. Name the field with --set fields.amount=NAME",
        ),
    ):
        if rows and not _with_a_value(columns, name):
            yield f"No event has a value in `{name}`, {effect}."
    for name in config.segments if batch.size else ():
        if name not in columns.values:
            found = max(map(columns.fields_in, range(columns.rows)), key=len)
            hint = missing_hint(Field(name, "segments"), found, config)
            yield f"Every event has the segment (none). {hint}"


def _decisions(config: Config, columns: Columns) -> Iterator[Block]:
    name, rules = config.fields.decision, Policy.of(config).rules
    unlisted = "rejected" if config.decisions else "not flagged"
    words = Counter[str]()
    if name in columns.values:
        codes, values = distinct(flat(columns.values[name]))
        words.update(text for code in codes if (text := word(values[code] or "")) not in NULL_WORDS)
    rows = [
        [
            text[:28],
            f"{count:,}",
            (rules[text] if config.decisions else "flagged") if text in rules else unlisted,
        ]
        for text, count in words.most_common(_WORDS_SHOWN)
    ]
    yield Grid(f"Decisions: {len(words):,} words", ["word", "count", "read as"], rows)
    for value in (value for value in config.flagged_values if word(value) not in words):
        yield note(
            f"`{value}` is in flagged_values, and no event has it in `{name}`. If misspelt, those "
            "decisions count as not flagged, which lowers recall."
        )


def _inputs(config: Config, batch: Batch) -> Iterator[Block]:
    """As in `run`, only a sample of the events has its inputs read."""
    names = sorted({name for sample in batch.features for name in sample.names})
    more = f", and {len(names) - _INPUTS_SHOWN:,} more" if len(names) > _INPUTS_SHOWN else ""
    if names:
        yield Paragraph(
            f"Inputs that `features` matches: {', '.join(names[:_INPUTS_SHOWN])}{more}."
        )
    for pattern in map(Pattern, config.features):
        if not any(map(pattern.names, names)):
            yield note(f"`{pattern}` is in features, and matches no input in a sample of these.")


def _roles(config: Config, topic: str, columns: Columns) -> Iterator[list[str]]:
    roles = []
    if topic in config.kafka.topics:
        roles += [(role, name) for role, name in config.fields if name in wanted(config)]
        roles += [("segment", name) for name in config.segments]
    for name, own in config.label_sources.items():
        whose = "label's" if name == FEED else f"{name}:"
        if topic in own.topics:
            roles += [(f"{whose} {role}", field) for role, field in own.fields]
            roles += [(f"{whose} where", field) for field in own.where]
    for role, name in roles:
        yield [
            role,
            name,
            f"{_with_a_value(columns, name):,}" if name in columns.values else "absent",
        ]


def _examples(caption: str, rows: Rows) -> Grid:
    """Only what the monitor reads, and no ids."""
    last = rows.take(np.arange(len(rows))[-_EVENTS_SHOWN:])
    cells = {"time": [str(format_time(time))[:19] for time in last.time.tolist()]}
    shown = {name: getattr(last, name) for name in _VALUES if hasattr(last, name)}
    for name, column in (shown | getattr(last, "segments", {})).items():
        if isinstance(column, Text):
            cells[name] = [column.names[code][:28] for code in column.codes]
        else:
            cells[name] = [_cell(value) for value in column.tolist()]
    if isinstance(last, BinaryEvents):
        cells["truth"] = [Truth(truth).name.lower() for truth in last.truth.tolist()]
    return Grid(caption, list(cells), [list(row) for row in zip(*cells.values(), strict=True)])


def _cell(value: float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if np.isnan(value) else f"{value:.6g}"
