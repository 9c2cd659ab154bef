"""Takes up a saved state under other settings: notes the change, and rewinds topics."""

import logging

from monitor.config.settings import Config
from monitor.engine.clocks import time_of
from monitor.engine.meaning import settings_of, unlike_until
from monitor.events.fields import source_key
from monitor.events.messages import topic_of
from monitor.events.reasons import TOMBSTONE
from monitor.state.schema import EngineState, Meaning, State
from monitor.time import DAY, UNDATED

log = logging.getLogger(__name__)

_OF_ALL_LABELS = ("positive_label", "negative_label", "registry")


def resume(state: State, config: Config) -> None:
    """Before a pipeline is made of the state."""
    engine, now = state.engine, settings_of(config)
    if not state.meanings:
        state.meanings.append(Meaning(now))
    if (last := state.meanings[-1]).settings == now:
        return
    changed = {key for key in now | last.settings if now.get(key) != last.settings.get(key)}
    for name, source in config.label_sources.items():
        prefix = source_key(config, name)
        keys = ("labels.fields.", "labels.all_fraud") if prefix == "labels" else (f"{prefix}.",)
        if not any(key.startswith((*keys, *_OF_ALL_LABELS)) for key in changed):
            continue
        topics = set(source.topics) - set(config.kafka.topics)
        if _rewind(engine, topics) or f"{prefix}.fields.timestamp" in changed:
            engine.source_watermarks.pop(name, None)
            engine.clocks.sources.pop(name, None)
            engine.label_watermark = UNDATED
        state.labels_read_from = state.ledger_from
    _rewind_unused(engine, config)
    clock = time_of(engine.clocks.latest)
    if "ledger" in changed and engine.counts.accepted:
        state.ledger_from = max(state.ledger_from, clock // DAY * DAY + DAY)
    if last.accepted == engine.counts.accepted:
        last.settings = now
        return
    last.until = clock + 1
    if last.start >= last.until:  # It was in force only for a backfill, of times unknown.
        last.start = UNDATED
    state.meanings.append(Meaning(now, last.until, accepted=engine.counts.accepted))
    # What follows from a new meaning is no drift.
    for model, own in engine.alerts.models.items():
        if unlike_until(state, config, model) == last.until:
            own.threshold_changed = engine.alerts.watermark


def _rewind_unused(engine: EngineState, config: Config) -> None:
    """A wrong field name rejects a whole topic. Once it is put right, none of that is lost."""
    usable = set(map(topic_of, engine.clocks.predictions | engine.clocks.labels))
    _rewind(engine, set(config.kafka.topics) - usable)
    rejected = sum(n for reason, n in engine.counts.rejected.items() if reason != TOMBSTONE)
    if rejected and usable & set(config.kafka.topics):
        log.warning(
            "%d events were rejected under the earlier settings, and are not read again. "
            "To count all of the topic as it is read now, start with a new state_dir.",
            rejected,
        )


def _rewind(engine: EngineState, topics: set[str]) -> bool:
    """True if any had been read."""
    read = {topic_of(name) for name, at in engine.positions.items() if at.next_offset}
    for topic in sorted(read & topics):
        log.info("The settings that %s is read with have changed: reading it anew.", topic)
        for by_partition in engine.positions, engine.clocks.labels:
            for name in [name for name in by_partition if topic_of(name) == topic]:
                del by_partition[name]
        engine.label_watermark = UNDATED
    return bool(read & topics)
