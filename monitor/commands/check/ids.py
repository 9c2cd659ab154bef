"""Whether labels have the ids of predictions, for `monitor check`."""

import re
import shlex
from collections.abc import Iterator, Mapping

import pyarrow as pa

from monitor.arrays import Ints
from monitor.config.settings import Config, LabelSource
from monitor.events.columns import Columns
from monitor.events.fields import source_key
from monitor.events.values import ids

_MOST_FIELDS = 100
_CLEAR_LEAD = 0.5


def other_fields(source: LabelSource, columns: Columns, rows: Ints) -> tuple[str, ...]:
    """The fields of the last labels that have no role."""
    taken = set(dict(source.fields).values())
    found = {name for row in rows[-20:].tolist() for name in columns.fields_in(row)}
    return tuple(sorted(found - taken)[:_MOST_FIELDS])


def id_notes(
    config: Config, source: str, predicted: set[str], own: pa.Array, others: Mapping[str, pa.Array]
) -> Iterator[str]:
    """Labels come weeks after their predictions, so mostly the look of the ids is compared."""
    if not predicted:
        return
    key = f"{source_key(config, source)}.fields.id"
    likeness = {name: _likeness(ids(column)[0], predicted) for name, column in others.items()}
    best = max(likeness, key=likeness.__getitem__, default=None)
    if best is not None and likeness[best] > _likeness(own, predicted) + _CLEAR_LEAD:
        yield (
            f"In labels, `{best}` looks more like the ids of predictions than "
            f"`{config.label_sources[source].fields.id}` does. If it names the prediction, use "
            f"--set {shlex.quote(f'{key}={best}')}."
        )
        return
    expected, labelled = set(map(_form, predicted)), set(map(_form, own.to_pylist()))
    if not expected & labelled:
        yield (
            f"Ids of labels look like {min(labelled)}, and those of predictions like "
            f"{min(expected)}, so they may never match. Check fields.id and {key}."
        )


def _likeness(column: pa.Array, predicted: set[str]) -> float:
    """The share that has the pattern of a prediction's id, plus the share that is one."""
    patterns, values = set(map(_pattern, predicted)), column.to_pylist()
    points = sum((_pattern(text) in patterns) + (text in predicted) for text in values if text)
    return points / max(len(values), 1)


def _pattern(text: str) -> str:
    """
    >>> _pattern("t17"), _pattern("tx-0042"), _pattern("9f8e-77ab")
    ('t#', 'tx-#', '*-*')
    """

    def part(run: re.Match[str]) -> str:
        return re.sub(r"\d+", "#", run[0]) if re.fullmatch(r"\D*\d*", run[0]) else "*"

    return re.sub(r"[^\W_]+", part, text)


def _form(text: str) -> str:
    """
    >>> _form("tx-0042"), _form("17"), _form("9f8e-77ab")
    ('TEXT-NUMBER', 'NUMBER', 'TEXT-TEXT')
    """
    return re.sub(r"[^\W_]+", lambda run: "NUMBER" if run[0].isdigit() else "TEXT", text)
