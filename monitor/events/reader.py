"""Reads the fields of raw columns, and keeps account of the rows that turn out bad."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Array, Bools, Floats, Ints, constant
from monitor.config.settings import Config, ModelSettings
from monitor.events import values
from monitor.events.batch import NO_VALUE, OTHER, VERSION, Text
from monitor.events.buffers import only, to_mask, to_numpy
from monitor.events.columns import Columns, Fault
from monitor.events.fields import LISTS, Field, missing_hint
from monitor.events.names import printable
from monitor.events.reasons import ROUNDED_ID
from monitor.events.timestamps import times
from monitor.limits import MAX_CLOCK_SKEW, MAX_MAGNITUDE, MAX_NAME_LENGTH
from monitor.time import UNDATED

T = TypeVar("T")

_NOT_TEXT = "is a list, a record, or not UTF-8 (for a file, see files.encoding)."


def per_model(config: Config, model: Text, setting: Callable[[ModelSettings], Any]) -> Array:
    """A setting for each row."""
    settings = np.array([setting(config.for_model(name)) for name in model.names])
    if (settings == settings[0]).all():
        return constant(settings[0], len(model.codes))
    return settings[model.codes]


class ColumnReader:
    """Each method reads a whole column, and rejects only among the `rows` that it is given.

    A row is rejected once, for the first fault found.
    """

    def __init__(self, columns: Columns, config: Config) -> None:
        self.columns, self.config = columns, config
        self.good = np.ones(columns.rows, bool)
        self.faults: list[Fault] = []
        self._spoilt: dict[str, Bools] = {}
        self._parsed: dict[tuple[object, str], Any] = {}
        for fault in columns.faults:
            self.reject(*fault)

    def reject(self, rows: Bools, reason: str, hint: str) -> None:
        rows = rows & self.good
        if rows.any():
            self.good &= ~rows
            self.faults.append(Fault(rows, reason, hint))

    def spoil(self, rows: Bools, name: str) -> None:
        self._spoilt[name] = rows | self._spoilt.get(name, False)

    @property
    def bad_values(self) -> dict[str, int]:
        """By field, how many of the good rows are counted without their value."""
        counts = {name: int((rows & self.good).sum()) for name, rows in self._spoilt.items()}
        return {name: count for name, count in counts.items() if count}

    def reject_empty(self, rows: Bools, name: str) -> None:
        self.reject(rows, "missing_value", f"`{name}` is empty, null or NaN, and needs a value.")

    def require(self, rows: Bools, field: Field) -> None:
        rows = rows & self.good & self.columns.lacking(field.name)
        if rows.any():
            found = self.columns.fields_in(int(rows.argmax()))
            self.reject(rows, "missing_field", missing_hint(field, found, self.config))

    def paths_inside(self, rows: Bools, name: str) -> str:
        """Advice, if a field that should be one value is a list or a record."""
        rows = rows & self.good
        found = self.columns.fields_in(int(rows.argmax())) if rows.any() else ()
        inside = [printable(path) for path in found if path.startswith((f"{name}.", f"{name}["))]
        return f"Name a value inside it: {', '.join(inside[:10])}. {LISTS}" if inside else ""

    @cached_property
    def _no_numbers(self) -> values.Parsed:
        rows = self.columns.rows
        return values.Parsed(constant(np.nan, rows), constant(True, rows), constant(False, rows))

    def parsed(self, name: str) -> values.Parsed:
        return self._once(values.numbers, name) if name in self.columns.values else self._no_numbers

    def _once(self, parse: Callable[..., T], name: str, *constants: object) -> T:
        if (parse, name) not in self._parsed:
            column = self.columns.values.get(name) or pa.nulls(self.columns.rows)
            self._parsed[parse, name] = parse(column, *constants)
        parsed: T = self._parsed[parse, name]
        return parsed

    def has_value(self, name: str) -> Bools:
        """Good or bad."""
        parsed = self.parsed(name)
        return parsed.bad | ~np.isnan(parsed.values)

    def number(
        self, rows: Bools, role: str, model: Text, advice: str = "", optional: Bools | None = None
    ) -> Floats:
        """NaN where missing or bad. In the `optional` rows, a bad value costs only itself."""
        name = getattr(self.config.fields, role)
        number, _, bad = self.parsed(name)
        if name not in self.columns.values:
            return number
        factor = per_model(self.config, model, lambda m: getattr(m.multiply, role))
        if (factor != 1).any():
            number = values.multiplied(number, factor)
        limit = np.finfo(float).max if role == "score" else MAX_MAGNITUDE  # Scores are not summed.
        large = np.abs(number) > limit
        if not (bad.any() or large.any()):
            return number
        self.spoil(rows & (bad | large), name)
        needed, reason = rows if optional is None else rows & ~optional, f"bad_{role}"
        advice = self.paths_inside(needed & bad, name) or advice
        self.reject(needed & bad, reason, f"`{name}` is not a number. {advice}".strip())
        self.reject(needed & large, reason, f"`{name}` is infinite, or beyond ±{limit:.0e}.")
        return np.where(large, np.nan, number)

    def answers(
        self, name: str, meanings: Mapping[str, int], otherwise: int = values.INVALID
    ) -> Ints:
        if name not in self.columns.values:
            return np.full(self.columns.rows, values.UNANSWERED, np.int8)
        return values.answers(self._once(values.distinct, name), meanings, otherwise)

    def names(self, rows: Bools, name: str, reason: str, spell: Callable[[str], str]) -> Text:
        """`spell` gives the name for a value, which is "" where it is missing."""
        if name not in self.columns.values:
            return Text.repeat(spell(""), self.columns.rows)
        codes, found = self._once(values.distinct, name)
        if None in found:
            bad = np.array([text is None for text in found])
            self.reject(rows & bad[codes], reason, f"`{name}` {_NOT_TEXT}")
        spelled = ["" if text is None else spell(text) for text in found]
        long = np.array([len(text) > MAX_NAME_LENGTH for text in spelled])
        if long.any():
            self._reject_long(rows & long[codes], name)
        return Text.coded(codes, ["" if len(text) > MAX_NAME_LENGTH else text for text in spelled])

    def words(self, name: str) -> Text:
        """As they are, but cut short, and with no row rejected."""
        return self.names(np.zeros_like(self.good), name, "", lambda text: text[:MAX_NAME_LENGTH])

    def segments(self, rows: Bools) -> dict[str, Text]:
        segments = {
            name: self._segment(rows, name, values.plain_name) for name in self.config.segments
        }
        if name := self.config.fields.version:
            segments[VERSION] = self._segment(rows, name, values.exact_name)
        return segments

    def _segment(self, rows: Bools, name: str, spell: Callable[[str], str]) -> Text:
        """An over-long value is pooled: it is no reason to lose the event from the totals."""
        if name not in self.columns.values:
            return Text.repeat(NO_VALUE, self.columns.rows)
        codes, found = self._once(values.distinct, name)
        if None in found:
            self.spoil(rows & np.array([text is None for text in found])[codes], name)
        spelled = (spell(text or "") or NO_VALUE for text in found)
        return Text.coded(codes, (OTHER if len(s) > MAX_NAME_LENGTH else s for s in spelled))

    def ids(self, rows: Bools, name: str) -> pa.Array:
        ids, bad, rounded = self._once(values.ids, name)
        hint = (
            f"Ids in `{name}` have been rounded, as a spreadsheet does to long numbers (they look "
            "like 1.23457E+11) and a float column does too, so that different ids have become "
            "one. Export them again from their source, as text."
        )
        self.reject(rows & rounded, ROUNDED_ID, hint)
        hint = f"`{name}` is a fraction, or {_NOT_TEXT}"
        self.reject(rows & bad, "bad_id", hint)
        self.reject_empty(rows & to_mask(ids.is_null()), name)
        self._reject_long(rows & _too_long(ids), name)
        return ids

    def optional_ids(self, rows: Bools, name: str) -> pa.Array:
        """Where nothing is joined by them, a bad id costs only itself."""
        ids, bad, _ = self._once(values.ids, name)
        bad = bad | _too_long(ids)
        self.spoil(rows & bad, name)
        return only(ids, ~bad)

    def _reject_long(self, rows: Bools, name: str) -> None:
        self.reject(rows, "name_too_long", f"`{name}` has more than {MAX_NAME_LENGTH} characters.")

    def has_own_time(self, name: str, record_time: Ints | None) -> Bools | bool:
        """True throughout if no row has one: the records' times are then all that there is."""
        if record_time is None or name not in self.columns.values:
            return True
        empty: Bools = self._once(times, name, self.config.timezone, record_time).empty
        return True if empty.all() or not empty.any() else ~empty

    def time(self, rows: Bools, name: str, now: int, record_time: Ints | None) -> Ints:
        """UNDATED where it cannot be read."""
        if name in self.columns.values:
            time, empty, bad = self._once(times, name, self.config.timezone, record_time)
            hint = (
                f"`{name}` is neither ISO 8601 after 1970 nor epoch seconds, ms, µs or ns from "
                "1980 on. For another spelling in a file, set files.date_format; save a "
                "spreadsheet's day numbers as dates."
            )
            self.reject(rows & bad, "bad_timestamp", hint)
            time = np.where(bad | empty, UNDATED, time)
            if record_time is not None:
                time, empty = np.where(empty, record_time, time), empty & (record_time == UNDATED)
            self.reject_empty(rows & empty, name)
        elif record_time is not None:
            time = record_time
            self.require(rows & (time == UNDATED), Field(name, "fields.timestamp"))
        else:
            return np.full(self.columns.rows, UNDATED)
        hint = (
            f"`{name}`, or without it the record's time, is more than an hour ahead of this "
            f"machine's clock. A time with no zone is read as {self.config.timezone}: for local "
            "times, use --set timezone=Asia/Tokyo or the like."
        )
        if time.max(initial=UNDATED) <= now:
            return time
        future = time > now + MAX_CLOCK_SKEW
        self.reject(rows & future, "future_timestamp", hint)
        return np.where(future, UNDATED, np.minimum(time, now))


def _too_long(text: pa.Array) -> Bools:
    return to_numpy(pc.utf8_length(text), np.int64) > MAX_NAME_LENGTH
