"""What a restart under other settings means for a saved state."""

import hashlib
import logging

from monitor.config.settings import Config
from monitor.data.messages import topic_of
from monitor.engine.state import EngineState
from monitor.errors import ConfigError

log = logging.getLogger(__name__)

_NO_BEARING_ON_READING = {"kafka": {"options"}, "listen": True, "state_dir": True}


def resume(state: EngineState, config: Config) -> None:
    """Raises ConfigError if the history would be misread under these settings."""
    _check_labels(state, config)
    dumped = config.model_dump_json(exclude=_NO_BEARING_ON_READING)  # type: ignore[arg-type]
    settings = hashlib.sha256(dumped.encode()).hexdigest()
    if settings != state.settings:
        _rewind_unusable_topics(state, config)
    state.settings, state.joins_labels = settings, config.labels is not None


def _check_labels(state: EngineState, config: Config) -> None:
    if "binary" in state.roster.tasks.values() and state.joins_labels != bool(config.labels):
        was, why = (
            ("with", "its predictions without a label would no longer count as they did")
            if state.joins_labels
            else ("without", "its predictions are in no ledger, so no label could find them")
        )
        raise ConfigError(
            f"The state in {config.state_dir} was made {was} `labels`, and {why}. Go back to that, "
            "or start anew with --set state_dir=PATH"
        )


def _rewind_unusable_topics(state: EngineState, config: Config) -> None:
    """A wrong field name rejects a whole topic. Once it is put right, none of that is lost."""
    usable = set(map(topic_of, state.clocks.predictions | state.clocks.labels))
    read = {topic_of(name) for name, at in state.positions.items() if at.next_offset}
    for topic in sorted(read & {*config.kafka.topics, *config.label_topics} - usable):
        log.info("Nothing in %s could be used before the settings changed: reading it anew.", topic)
        state.positions = {n: at for n, at in state.positions.items() if topic_of(n) != topic}
