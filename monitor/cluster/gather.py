"""Several batches as one. A fetch holds few wide messages, and a delta of few events is as costly
to merge as one of many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.events.batch import Batch, BinaryEvents, Rows, Text
from monitor.events.fingerprints import NO_FINGERPRINT


def joined(batches: Sequence[Batch]) -> Batch:
    columns: dict[str, Any] = {
        kind: _join(parts)
        for kind in ("binary", "regression", "multiclass", "labels")
        if (parts := [rows for batch in batches if (rows := getattr(batch, kind))])
    }
    for name in ("passed_over", "rejects", "features"):
        columns[name] = [own for batch in batches for own in getattr(batch, name)]
    bad_values = sum((Counter(batch.bad_values) for batch in batches), Counter[str]())
    return Batch(**columns, bad_values=bad_values)


def _join(parts: list[Any]) -> Any:
    first = parts[0]
    if len(parts) == 1 or first is None:
        return first
    if isinstance(first, Rows):
        some = any(getattr(part, "fingerprint", None) is not None for part in parts)
        parts = [_with_whole_columns(part, some) for part in parts]
        columns = {f.name: _join([getattr(part, f.name) for part in parts]) for f in fields(first)}
        return replace(first, **columns)
    if isinstance(first, dict):
        return {name: _join([part[name] for part in parts]) for name in first}
    if isinstance(first, Text):
        starts = np.cumsum([0, *(len(part.names) for part in parts)])
        codes = np.concatenate([part.codes + at for part, at in zip(parts, starts, strict=False)])
        return Text.coded(codes, (name for part in parts for name in part.names))
    return pa.concat_arrays(parts) if isinstance(first, pa.Array) else np.concatenate(parts)


def _with_whole_columns(rows: Any, with_fingerprints: bool) -> Any:
    """A batch may say in one value what holds for all its rows."""
    same: dict[str, Any] = {n: own for n, own in vars(rows).items() if isinstance(own, bool)}
    if with_fingerprints and isinstance(rows, BinaryEvents) and rows.fingerprint is None:
        same["fingerprint"] = NO_FINGERPRINT
    return replace(rows, **{name: np.full(len(rows), own) for name, own in same.items()})
