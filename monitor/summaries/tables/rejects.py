"""What was rejected, beside what was counted in the same period."""

import zlib

import numpy as np

from monitor.arrays import Ints
from monitor.config.settings import Config
from monitor.events.batch import Rejects
from monitor.events.facts import reading
from monitor.summaries.declare import windowed
from monitor.summaries.source import Source
from monitor.summaries.table import Table, merge, model_series
from monitor.time import UNDATED


def label_reading(config: Config) -> int:
    """Changes when the label topics are read anew, which makes up for their earlier rejects."""
    apart = set(config.label_topics) - set(config.kafka.topics)
    watched = any(own.path for own in config.label_sources.values())
    settings = (
        [reading(config, name) for name in config.label_sources],
        config.kafka.schema_registry is not None,
    )
    return zlib.crc32(str(settings).encode()) if apart or watched else 0


@windowed(("reason", "is_label", "reading"), ("events", "frauds"), trend=True)
def rejects(source: Source) -> Table:
    """The model is "" where it is not known."""
    return merge(
        Table(
            {
                "series": own.model.codes,
                "bucket": source.bucket(_times(own, source)),
                "reason": np.zeros(len(own), np.int8),
                "is_label": own.is_label.astype(np.int8),
                "reading": own.is_label * label_reading(source.config),
            },
            {"events": np.ones(len(own)), "frauds": own.fraud.astype(float)},
            model_series(own) | {"reason": (own.reason,)},
        )
        for own in source.batch.rejects
    )


def _times(rejects: Rejects, source: Source) -> Ints:
    """A row with no usable time takes that of the row before it. All at one time, the rejects of a
    backlog would seem to have ruined a short window."""
    # Beyond the clock lies the time at which old events were sent again, or a wrong one.
    times = np.where(rejects.time > source.clock, UNDATED, rejects.time)
    for rows in filter(None, (*source.batch.predictions.values(), source.batch.labels)):
        for code, name in enumerate(rejects.partition.names):
            undated = np.flatnonzero((times == UNDATED) & (rejects.partition.codes == code))
            if len(undated) and name in rows.partition.names:
                beside = np.flatnonzero(rows.partition.codes == rows.partition.names.index(name))
                before = np.searchsorted(rows.offset[beside], rejects.offset[undated]) - 1
                times[undated] = rows.time[beside[before.clip(min=0)]] if len(beside) else UNDATED
    return np.where(times > UNDATED, times, source.clock).clip(max=source.clock)
