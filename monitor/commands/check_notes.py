"""Likely mistakes that cause no reject, for `monitor check`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from monitor.config.settings import Config
from monitor.data.events import Batch, BinaryEvents, Truth
from monitor.decode.columns import Columns
from monitor.decode.fields import Field, missing_hint


def topic_notes(config: Config, columns: Columns, batch: Batch) -> Iterator[str]:
    fields = config.fields
    if batch.binary:
        yield from _binary_notes(config, batch.binary)
    if events := batch.regression:
        if np.isnan(events.actual).all():
            yield f"No event has a value in `{fields.actual}`, so no error can be measured."
        elif np.isin(np.nan_to_num(events.actual), (0, 1)).all():
            yield (
                f"`{fields.actual}` is only 0 or 1. For a classifier, use "
                f"--set fields.score={fields.prediction} --set fields.label={fields.actual}."
            )
    if not batch.size:
        return
    timestamps = columns.values.get(fields.timestamp)
    if timestamps is None or timestamps.null_count == len(timestamps):
        yield (
            f"No event has a value in `{fields.timestamp}`, so times are those of the Kafka "
            "records. If predictions have their own, use --set fields.timestamp=NAME."
        )
    for name in config.segments:
        if name not in columns.values:
            found: Sequence[str] = max(map(columns.fields_in, range(columns.rows)), key=len)
            hint = missing_hint(Field(name, "segments"), found, config)
            yield f"Every event has the segment (none). {hint}"


def _binary_notes(config: Config, events: BinaryEvents) -> Iterator[str]:
    fields, labelled = config.fields, events.truth[events.truth <= Truth.FRAUD]
    if not config.labels and not len(labelled):
        yield (
            f"No event has a label in `{fields.label}`, so recall cannot be measured. If labels "
            "come on a topic of their own, add a `labels` section."
        )
    elif len(labelled) and labelled.mean() > 0.5:
        yield "Most labels are fraud. Are they the wrong way round, or do only frauds get one?"
    if events.flagged.all() or not events.flagged.any():
        scores = events.score[~np.isnan(events.score)]
        span = f" Scores run from {scores.min():.4g} to {scores.max():.4g}." if len(scores) else ""
        yield (
            f"{'Everything' if events.flagged.any() else 'Nothing'} is flagged.{span} Check "
            "--set threshold=NUMBER or, for decisions, --set flagged_values=WORD,WORD."
        )
    used = (events.model.names[code] for code in np.unique(events.model.codes))
    costs = [config.for_model(name).cost for name in used]
    if any({"false_negative", "false_positive"} & {*cost.assumed} for cost in costs):
        yield (
            "Default costs are assumed. Give yours with --set cost.false_negative=NUMBER "
            "--set cost.false_positive=NUMBER."
        )
    priced = any(price.per_amount for cost in costs for _, price in cost)
    if priced and (missing := np.isnan(events.amount).sum()):
        yield f"Costs need `{fields.amount}`, and {missing:,} events have none. See fields.amount."


def id_notes(batches: Sequence[Batch]) -> Iterator[str]:
    """Labels come weeks after their predictions, so only the form of the ids can be compared."""
    predicted = {
        _form(text)
        for batch in batches
        if batch.binary and batch.binary.id is not None
        for text in batch.binary.id.to_pylist()
    }
    for labels in (batch.labels for batch in batches if batch.labels):
        labelled = set(map(_form, labels.id.to_pylist()))
        if predicted and not predicted & labelled:
            yield (
                f"Ids of labels look like {min(labelled)}, and those of predictions like "
                f"{min(predicted)}, so they may never match. Check fields.id and labels.fields.id."
            )


def _form(text: str) -> str:
    """
    >>> _form("tx-0042"), _form("17"), _form("9f8e-77ab")
    ('TEXT-NUMBER', 'NUMBER', 'TEXT-TEXT')
    """
    return re.sub(r"[^\W_]+", lambda run: "NUMBER" if run[0].isdigit() else "TEXT", text)
