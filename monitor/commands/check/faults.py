"""What fails `monitor check`, beside the doubts about models."""

from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryFile

from monitor.addresses import require_usable
from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.batch import Batch
from monitor.events.reasons import HANDFUL, TOMBSTONE
from monitor.inputs.files.losses import Losses
from monitor.inputs.kafka.check import require_topic
from monitor.labels.ledger.disk import FAULTS
from monitor.labels.ledger.remote import ADVICE, unusable


def topic_faults(config: Config, batches: dict[str, Batch]) -> Iterator[str]:
    for topic, batch in batches.items():
        faulty = [rejects for rejects in batch.rejects if rejects.reason != TOMBSTONE]
        if not (batch.size or batch.labels):
            hints = (own.hint for own in sorted(faulty or batch.rejects, key=len, reverse=True)[:3])
            yield f"No message on {topic} is usable. {' '.join(dict.fromkeys(hints))}"
        elif topic not in config.kafka.topics:
            try:
                losses = Losses(f"Topic {topic}", HANDFUL)
                losses.add(replace(batch, rejects=faulty))
                losses.judge()
            except InputError as error:
                yield str(error)
    read = (batches[topic] for topic in config.kafka.topics if topic in batches)
    if all(batch.labels and not batch.size for batch in read):
        yield (
            f"There is no prediction on {', '.join(config.kafka.topics)}. Produce one, or name "
            "another topic with --set kafka.topics=NAME."
        )


def setup_faults(config: Config) -> Iterator[str]:
    written = {
        "kafka.dead_letter_topic": config.kafka.dead_letter_topic,
        "cluster.deltas_topic": config.cluster.deltas_topic if config.cluster else None,
    }
    for setting, topic in written.items():
        try:
            if topic:
                require_topic(config.kafka, topic)
        except InputError as error:
            yield f"{setting}: {error}. The monitor needs this topic to write to."
    if address := config.ledger and config.ledger.path:
        try:
            require_usable(address)
        except FAULTS as error:
            yield f"{unusable(address, error)} {ADVICE}"
    directory = config.state_dir.absolute()
    try:
        # In the directory, or where it would be made. Nothing is left behind.
        TemporaryFile(dir=next(p for p in (directory, *directory.parents) if p.exists())).close()
    except OSError as error:
        yield (
            f"state_dir: {config.state_dir} cannot be written ({error.strerror}). Choose another "
            "with --set state_dir=PATH."
        )
