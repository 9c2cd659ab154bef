"""The inputs that the `features` setting names, in records and in tables."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.events.features.codes import Column, Objects
from monitor.events.json_text import parsed
from monitor.limits import MAX_FEATURES, MAX_NAME_LENGTH

_NESTED = (dict, list, tuple, np.ndarray)


class Pattern(str):
    """A path in which `*` stands for any text. It also names all that lies below it.

    >>> Pattern("f.*").names("f.age"), Pattern("f").names("f[0]"), Pattern("f").names("fee")
    (True, True, False)
    """

    def names(self, path: str) -> bool:
        return bool(_compiled(self).fullmatch(path))

    def lies_below(self, path: str) -> bool:
        """Whether it may name something inside that."""
        start, star, _ = self.partition("*")
        return start.startswith((f"{path}.", f"{path}[")) or bool(star and path.startswith(start))

    def reaches(self, path: str) -> bool:
        return self.names(path) or self.lies_below(path)


@lru_cache(MAX_FEATURES)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))) + r"([.\[].*)?", re.DOTALL)


@lru_cache(10 * MAX_FEATURES)
def _standing(patterns: tuple[str, ...], path: str) -> tuple[bool, bool]:
    """Whether it is named, and whether it or anything below it may be."""
    own = [*map(Pattern, patterns)] if len(path) <= MAX_NAME_LENGTH else []
    return any(p.names(path) for p in own), any(p.reaches(path) for p in own)


def in_records(
    records: Sequence[Any], patterns: tuple[str, ...], but: Container[str], path: str = ""
) -> Iterator[tuple[str, Column]]:
    records = [own if type(own) is dict else _as_record(own) for own in records]
    names = ((key, _below(path, key)) for key in sorted(set().union(*records), key=str))
    reached = islice((n for n in names if _standing(patterns, n[1])[1]), MAX_FEATURES)
    wanted = {key: name for key, name in reached if name not in but}
    # Record by record, each of which then stays in the processor's cache.
    columns = zip(*([*map(own.get, wanted)] for own in records), strict=True)
    for name, column in zip(wanted.values(), columns, strict=True):
        yield from _leaves(name, column, patterns, but)


def with_item(value: object, path: str, place: int, at: str = "") -> object:
    """A record as one item's event sees it: the list at `path` has that item alone, as `[*]`."""
    if at == path:
        items = parsed(value)
        has = isinstance(items, list | tuple | np.ndarray) and place < len(items)
        return {_Index("*"): items[place]} if has else {}
    if at and not path.startswith((f"{at}.", f"{at}[")):
        return value
    return {k: with_item(v, path, place, _below(at, k)) for k, v in _as_record(value).items()}


def _below(path: str, key: object) -> str:
    return f"{path}[{key}]" if type(key) is _Index else f"{path}.{key}" if path else str(key)


def in_table(
    columns: Mapping[str, pa.Array], rows: pa.Array, patterns: tuple[str, ...], but: Container[str]
) -> Iterator[tuple[str, Column]]:
    for name, column in columns.items():
        named, reached = _standing(patterns, name)
        if name in but or not reached:
            continue
        if pa.types.is_struct(column.type):
            below = zip(column.type.names, column.flatten(), strict=True)
            yield from in_table({_below(name, k): own for k, own in below}, rows, patterns, but)
        elif named and not pa.types.is_nested(column.type):
            yield name, column.take(rows)
        else:
            own = column.take(rows).to_pylist()
            own = [dict(pairs or ()) for pairs in own] if pa.types.is_map(column.type) else own
            yield from _leaves(name, own, patterns, but)


def _leaves(
    path: str, column: Sequence[Any], patterns: tuple[str, ...], but: Container[str]
) -> Iterator[tuple[str, Column]]:
    (named, _), types = _standing(patterns, path), set(map(type, column))
    if not named or any(issubclass(kind, _NESTED) for kind in types):
        yield from in_records(column, patterns, but, path)
    else:
        yield path, Objects(column, types)


class _Index(str):
    """A place in a list."""


def _as_record(value: object) -> dict[Any, Any]:
    """A list is a record of its places, and a text may hold either as JSON."""
    value = parsed(value)
    if isinstance(value, list | tuple | np.ndarray):
        return {_Index(place): item for place, item in enumerate(value[:MAX_FEATURES])}
    return dict(value) if isinstance(value, Mapping) else {}
