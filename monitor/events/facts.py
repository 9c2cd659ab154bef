"""What rows said before settings gave it a meaning. The ledger stores it, to be read again."""

import hashlib
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.config.settings import Config
from monitor.events.batch import NO_VALUE, VERSION, Text
from monitor.events.buffers import from_bytes, from_numpy
from monitor.events.reader import ColumnReader

SEGMENT = "segment_"


def segment_column(field: str) -> str:
    return "version" if field == VERSION else SEGMENT + field


def prediction_facts(
    reader: ColumnReader, segments: dict[str, Text], weight: Floats, amount: Floats
) -> dict[str, pa.Array]:
    roles = ("decision", "blocked", "label", "currency")
    converted = ~np.isnan(amount) & bool(reader.config.rates)
    return (
        {role: _words(reader, getattr(reader.config.fields, role)) for role in roles}
        | {"weight": from_numpy(weight), "original_amount": from_numpy(amount, converted)}
        | {segment_column(name): coded(values, NO_VALUE) for name, values in segments.items()}
    )


def label_facts(reader: ColumnReader, source: Text) -> dict[str, pa.Array]:
    config, sources = reader.config, reader.config.label_sources
    own = [sources.get(name) for name in source.names]
    words = [_words(reader, (one or config).fields.label).cast(pa.string()) for one in own]
    return {
        "label": pc.choose(from_numpy(source.codes), *words),
        "source": strings(source),
        "priority": from_numpy(np.array([one.priority if one else 0 for one in own])[source.codes]),
        "reading": strings(Text.coded(source.codes, [reading(config, n) for n in source.names])),
    }


def reading(config: Config, source: str) -> str:
    """Digests of which of a source's rows and fields are read, and of what their words mean."""
    own = config.label_sources.get(source)
    settings = own or config
    fields = [getattr(settings.fields, role) for role in ("id", "label", "timestamp")]
    meaning = [settings.positive_label, settings.negative_label, bool(own and own.all_fraud)]
    if own:
        fields += sorted((name, sorted(values)) for name, values in own.where.items())
        meaning.append(str(own.priority))
    parts = (json.dumps(part).encode() for part in (fields, meaning))
    return "-".join(hashlib.sha256(part).hexdigest()[:8] for part in parts)


def reinterpreted(earlier: str, present: str) -> str:
    """The reading of rows that were read as `earlier`, and whose words get the present meaning."""
    return f"{earlier.partition('-')[0]}-{present.partition('-')[2]}"


def coded(text: Text, missing: str | None = None) -> pa.DictionaryArray:
    names = from_bytes([name.encode() for name in text.names]).cast(pa.string())
    present = text.codes != text.names.index(missing) if missing in text.names else None
    codes = from_numpy(text.codes.astype(np.int32), present)
    return pa.DictionaryArray.from_arrays(codes, names, safe=False)


def strings(text: Text, missing: str | None = None) -> pa.Array:
    return coded(text, missing).dictionary_decode()


def _words(reader: ColumnReader, name: str) -> pa.Array:
    if name not in reader.columns.values:
        return pa.nulls(reader.columns.rows)
    return coded(reader.words(name), "")
