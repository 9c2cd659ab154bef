"""Records to answer questions from: of files, or of a state that another process may be using."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple, NoReturn

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.analysis.records import Records
from monitor.config.settings import Config, LedgerSettings
from monitor.engine.pipeline import Pipeline
from monitor.engine.resume import resume
from monitor.engine.snapshot import Snapshot
from monitor.errors import ConfigError, InputError, StateError
from monitor.events.batch import Batch
from monitor.events.policy import Policy
from monitor.labels.ledger import Ledger
from monitor.service.file_feed import FileFeed
from monitor.service.stored import DATABASE, open_pipeline
from monitor.state.database import Database
from monitor.time import DAY, UNDATED, format_time, wall_clock

log = logging.getLogger(__name__)

_ALL_TIME = 36_500 * DAY


class Inputs(NamedTuple):
    files: Sequence[str] = ()
    labels: Sequence[str] = ()
    as_of: int | None = None


@contextmanager
def of_files(
    config: Config,
    inputs: Inputs,
    rows: bool,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Records]:
    """With `rows`, single events are kept, so that any period can be made up."""
    others: list[Batch] = []
    if rows:
        config = config.model_copy(update={"ledger": LedgerSettings(), "retention": _ALL_TIME})
    else:
        config = config.for_windows_only()
    with open_pipeline(config, as_of=inputs.as_of) as stored:
        pipeline = stored.pipeline
        if rows:
            pipeline.on_admitted = lambda batch: others.append(
                Batch(regression=batch.regression, multiclass=batch.multiclass)
            )
        FileFeed(config, inputs.files, inputs.labels, on_progress).read_all(pipeline)
        pipeline.advance(wall_clock(), finished=True)
        snapshot = pipeline.snapshot()
        _check(snapshot, inputs)
        yield replace(Records.of(pipeline, snapshot), other_events=others if rows else None)


@contextmanager
def of_state(config: Config, inputs: Inputs) -> Iterator[Records]:
    """As of its last save. Nothing in the state is changed."""
    if inputs.labels or inputs.as_of is not None:
        raise ConfigError("--labels and --as-of go with FILE. Give a state labels with `backfill`.")
    if not (path := config.state_dir / DATABASE).exists():
        raise StateError(
            f"Name a FILE to read, or a state with --set state_dir=PATH: {path} does not exist."
        )

    def too_old(_: bytes) -> NoReturn:
        raise StateError(f"{path} is in an older format. Start `monitor run` once to convert it.")

    with closing(Database()) as database:
        database.copy_from(path)
        resume(state := database.load(too_old), config)
        ledger = None
        if config.keeps_ledger and state.ledger:
            ledger = Ledger(config, config.state_dir, state.ledger, read_only=True)
        rows = LedgerSnapshot(ledger) if ledger else None
        if rows:
            rows.hold_youngest()  # Now, before the next save deletes them.
        pipeline = Pipeline(config, state, database.pieces, ledger=ledger)
        yield Records(pipeline.snapshot(last=True), database.pieces, rows, state.ledger_from)


def _check(snapshot: Snapshot, inputs: Inputs) -> None:
    config, (_, labels, as_of) = snapshot.config, inputs
    if as_of is not None and not snapshot.counts.accepted:
        raise InputError(
            f"The input has no event up to {format_time(as_of)}. Give a later --as-of."
        )
    if as_of is not None and snapshot.progress.clock == UNDATED:
        raise InputError("--as-of needs timestamps: name them with --set fields.timestamp=NAME")
    if (
        Policy.of(config).silence_is_legit
        and snapshot.ledger
        and not (labels or snapshot.ledger.labels)
    ):
        passed = sum(snapshot.counts.passed_over.values())
        fix = (
            f"check `where`, which left out all {passed:,} rows" if passed else "add --labels FILE"
        )
        raise InputError(f"With no label at all, every event would be legitimate: {fix}")
    for name, own in snapshot.progress.sources.items():
        if own.watermark == UNDATED < snapshot.progress.clock and not config.sole_source:
            log.warning("Nothing is final without the source %s: add --labels %s=FILE", name, name)
    for model in config.models.keys() - snapshot.tasks.keys():
        log.warning("The config has settings for model %r, which is not in the input.", model)
    if refusals := [doubt.message for doubt in snapshot.doubts if doubt.refuses]:
        raise InputError("\n".join(refusals))
