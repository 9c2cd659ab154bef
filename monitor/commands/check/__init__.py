"""`monitor check`: how the latest messages would be read. It commits and saves nothing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from rich.console import Console

from monitor.commands.check.blocks import (
    RECORD_TIMES,
    label_blocks,
    model_blocks,
    note,
    topic_blocks,
)
from monitor.commands.check.faults import setup_faults, topic_faults
from monitor.commands.check.ids import id_notes, other_fields
from monitor.commands.sampling import decoded, latest
from monitor.config.settings import Config
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.events.batch import Batch
from monitor.events.columns import Columns
from monitor.events.fields import source_key
from monitor.events.messages import Messages
from monitor.events.paths import flat
from monitor.inputs.decoder import Decoder
from monitor.inputs.files.source import FileSource
from monitor.metrics.fact import Fact
from monitor.outputs.report import report
from monitor.outputs.terminal.layout import Heading, Paragraph, draw
from monitor.service.stored import open_pipeline
from monitor.time import wall_clock

SAMPLE = 1000


def check(config: Config) -> None:
    """Raises InputError if a connection fails, or if `run` would have a doubt."""
    console, decoder = Console(highlight=False), Decoder(config)
    draw(console, [Paragraph("The config is valid.")])
    topics = dict.fromkeys((*config.kafka.topics, *config.label_topics))
    samples = {topic: latest(config, topic, SAMPLE) for topic in topics}
    draw(console, [Paragraph(f"Kafka answers at {', '.join(config.kafka.bootstrap_servers)}.")])
    if config.kafka.schema_registry:
        from monitor.inputs.registry.client import Client

        registry = Client(config.kafka.schema_registry)
        registry.ping()
        draw(console, [Paragraph(f"The schema registry answers at {registry.address}.")])
    batches = {}
    for topic, messages in samples.items():
        draw(console, [Heading(f"Topic {topic}: the latest {len(messages):,} messages")])
        if messages:
            columns, batches[topic] = decoded(decoder, messages)
            draw(console, topic_blocks(config, topic, columns, batches[topic]))
            draw(console, map(note, _label_notes(config, topic, messages, columns, batches)))
        elif topic in config.label_topics:
            draw(console, [note("There are no labels here yet. Is labels.topics right?")])
    of_files = [*_file_faults(console, config, batches)]
    whole = all(len(own) < SAMPLE for own in samples.values())
    snapshot = _trial_run(config, batches, whole)
    draw(console, model_blocks(report(snapshot)))
    doubts = (f"Doubt about model {d.model!r} ({d.reason}): {d.message}" for d in snapshot.doubts)
    if faults := [*doubts, *topic_faults(config, batches), *of_files, *setup_faults(config)]:
        raise InputError("\n".join(faults))


def _trial_run(config: Config, batches: dict[str, Batch], whole: bool) -> Snapshot:
    """`whole` says that the batches are all that the topics have."""
    with open_pipeline(config.model_copy(update={"ledger": None})) as stored:
        for batch in batches.values():
            stored.pipeline.add(batch, "topic")
        stored.pipeline.advance(wall_clock(), finished=True)
        snapshot = stored.pipeline.snapshot()
    if not config.labels or (whole and not stored.pipeline.files.state):
        return snapshot
    # The latest labels are of older predictions than the latest, so their join shows nothing.
    unjoined = Fact.EVENTS | Fact.FLAGS | Fact.SCORES
    return replace(snapshot, doubts=tuple(d for d in snapshot.doubts if d.spoils & unjoined))


def _label_notes(
    config: Config, topic: str, messages: Messages, columns: Columns, batches: dict[str, Batch]
) -> Iterator[str]:
    """Topics with predictions come first, so theirs are among the batches."""
    for source, own in config.label_sources.items():
        if not (labels := batches[topic].labels) or topic not in own.topics:
            continue
        if not (labels := labels.take(np.isin(labels.sources.names, source)[labels.sources.codes])):
            yield f"None of these messages is a label of the source {source}."
            continue
        every, labelled = (m.offset * SAMPLE + m.partition.codes for m in (messages, labels))
        rows, name = np.flatnonzero(np.isin(every, labelled)), own.fields.timestamp
        if name not in columns.values or columns.values[name].take(rows).null_count == len(rows):
            key = source_key(config, source)
            yield f"No label has `{name}`, {RECORD_TIMES} --set {key}.fields.timestamp=NAME."
        # Read as segments, since a decoder skips the fields that have no role.
        others = other_fields(own, columns, rows)
        decoder = Decoder(config.model_copy(update={"segments": others}))
        values = decoded(decoder, messages)[0].values
        fields = {name: flat(values[name].take(rows)) for name in others if name in values}
        yield from id_notes(config, source, _predicted(batches), labels.id, fields)


def _predicted(batches: dict[str, Batch]) -> set[str]:
    events = (own.binary for own in batches.values() if own.binary)
    return {text for own in events if own.id is not None for text in own.id.to_pylist()}


def _file_faults(console: Console, config: Config, batches: dict[str, Batch]) -> Iterator[str]:
    """Shows the newest file of each source that has a path."""
    for name in (name for name, own in config.label_sources.items() if own.path):
        source = FileSource(config, name)
        try:
            versions = source.versions()
            draw(console, [Heading(f"Source {name}: {len(versions):,} files")])
            if not versions:
                continue
            newest = max(reversed(versions), key=lambda file: versions[file][1])
            read = source.read(newest, versions[newest], wall_clock(), whole=True).batches
        except InputError as error:
            yield f"Source {name}: {error}"
            continue
        draw(console, [Paragraph(f"The newest is {newest}."), *label_blocks(read)])
        if labels := next((own.labels for own in read if own.labels), None):
            draw(console, map(note, id_notes(config, name, _predicted(batches), labels.id, {})))
