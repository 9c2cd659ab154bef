"""Kafka Connect's decimals in JSON: base64 in the `payload`, with a scale in the `schema`."""

import re
from base64 import b64decode
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Bools
from monitor.events import json_text
from monitor.events.buffers import from_bytes, from_numpy, only, to_mask, to_numpy
from monitor.events.paths import flat, lengths, like
from monitor.events.values import NUMBER, UNREADABLE, matches

PAYLOAD = "payload."

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_LARGEST_SCALE = 1000


def with_decimals(
    messages: pa.Array, values: dict[str, pa.Array], quoted: dict[str, Bools]
) -> dict[str, pa.Array]:
    """Those that are not `quoted` are plain numbers, as `decimal.format=NUMERIC` writes them."""
    names = [name for name in values if name.startswith(PAYLOAD)]
    if not names or not (rows := to_mask(pc.match_substring_regex(messages, _DECIMAL))).any():
        return values
    schemas = json_text.members(only(messages, rows), "schema", nested=True)[0].dictionary_encode()
    parsed = [*map(json_text.parsed, schemas.dictionary.to_pylist()), None]
    codes, changed = to_numpy(schemas.indices, np.int32, -1), {}
    for name in names:
        column, scale = flat(values[name]), np.array([_scale(own, name) for own in parsed])[codes]
        if np.isnan(scale).all() or column.type != pa.large_binary():
            continue
        scale = scale if column is values[name] else scale.repeat(lengths(values[name]))
        text = quoted[name] if name in quoted else ~matches(column, NUMBER)
        coded = text & ~np.isnan(scale) & to_mask(column.is_valid())
        plain = [*map(_spelled, column.filter(from_numpy(coded)).to_pylist(), scale[coded])]
        column = pc.replace_with_mask(column, from_numpy(coded), from_bytes(plain))
        changed[name] = like(values[name], column)
    return values | changed


def _scale(schema: Any, name: str) -> float:
    """NaN unless the field is a decimal."""
    try:
        for step in re.split(r"[.\[]", name)[1:]:
            fields = {own["field"]: own for own in schema.get("fields", ())}
            schema = schema.get("items") or schema.get("values") or fields[step]
        scale = int(schema["parameters"]["scale"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return np.nan
    return scale if schema.get("name") == _DECIMAL and abs(scale) <= _LARGEST_SCALE else np.nan


def _spelled(text: bytes, scale: float) -> bytes:
    """
    >>> _spelled(b"AUgg", 2), _spelled(b"/w==", 0)
    (b'840.00', b'-1')
    """
    try:
        unscaled = int.from_bytes(b64decode(text, validate=True), signed=True)
        return f"{Decimal(f'{unscaled}e{-int(scale)}'):f}".encode()
    except ValueError:
        return UNREADABLE
