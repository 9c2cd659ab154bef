"""Files, or standard input, into a pipeline."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, combinations
from pathlib import Path

from monitor.config.settings import Config
from monitor.engine.pipeline import Pipeline
from monitor.errors import ConfigError, InputError
from monitor.events.batch import Batch, Rejects
from monitor.events.deliveries import Delivery
from monitor.inputs.files import read_files
from monitor.inputs.files.paths import STDIN
from monitor.inputs.files.source import FileSource
from monitor.service.feed import STEP_SECONDS, Feed
from monitor.service.reject_log import RejectLog
from monitor.time import wall_clock

Add = Callable[[Batch], list[Rejects]]
Read = Batch | Delivery


class FileFeed(Feed):
    """Files may be in any order, so alerts are judged only when all have been read. Standard
    input is a live stream, and is judged as it comes."""

    def __init__(
        self,
        config: Config,
        paths: Sequence[str],
        label_paths: Sequence[str] = (),
        on_progress: Callable[[float], None] = lambda _: None,
        *,
        watched: bool = False,
    ) -> None:
        """Sources that have a path are read too, unless they are `watched`."""
        if label_paths and not config.labels:
            raise ConfigError(
                "--labels needs to know what a prediction with no label is: "
                "add --set labels.unlabelled=legit|unknown"
            )
        self.ended = self._closed = False
        self._live = STDIN in paths
        self._usable = not paths
        self._rejects = RejectLog("row")
        self._ahead: queue.Queue[Read | Exception | None] = queue.Queue(1)

        given = _by_source(config, label_paths)

        def batches() -> Iterator[Read]:
            predictions = read_files(paths, config, wall_clock, on_progress=on_progress)
            named = (read_files(own, config, wall_clock, labels=key) for key, own in given.items())
            labels = chain(
                chain.from_iterable(named), () if watched else _of_sources(config, given)
            )
            # Of two undated labels the later wins, which should be the feed's. But standard input
            # may never end.
            yield from chain(labels, predictions) if self._live else chain(predictions, labels)

        threading.Thread(target=self._read, args=[batches()], name="files", daemon=True).start()

    def step(self, pipeline: Pipeline) -> None:
        self._add_next(pipeline, pipeline.add)
        if self.ended or self._live:
            pipeline.advance(wall_clock(), finished=self.ended)

    def read_all(self, pipeline: Pipeline, add: Add | None = None) -> None:
        with closing(self):
            while not self.ended:
                self._add_next(pipeline, add or pipeline.add)

    def not_ready(self) -> str | None:
        return None if self.ended or self._live else "the files are still being read"

    def close(self) -> None:
        """Or after an error or Ctrl-C, the reader would wait for ever with its file and batches."""
        self._closed = True
        with suppress(queue.Empty):
            self._ahead.get_nowait()

    def _read(self, batches: Iterator[Read]) -> None:
        """Decodes the next batch while the pipeline is busy with the last."""
        try:
            for batch in batches:
                self._ahead.put(batch)
                if self._closed:
                    return
            self._ahead.put(None)
        except Exception as error:
            self._ahead.put(error)

    def _add_next(self, pipeline: Pipeline, add: Add) -> None:
        try:
            batch = self._ahead.get(timeout=STEP_SECONDS)
        except queue.Empty:
            return
        if isinstance(batch, Exception):
            raise batch
        if batch is None:
            self.ended = True
            if not self._usable:
                hints = (f"{reason}: {hint}" for reason, hint in self._rejects.hints.items())
                raise InputError("\n".join(["The input has no usable event.", *hints]))
            return
        if isinstance(batch, Delivery):
            self._rejects.add(pipeline.add_file(batch, wall_clock()))
        else:
            self._usable |= batch.size > 0
            self._rejects.add(add(batch))


def _by_source(config: Config, paths: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """`NAME=FILE` says whose a file is. Else its rows do, among the sources with no path."""
    sources, given = config.label_sources, defaultdict[tuple[str, ...], list[str]](list)
    open_ = tuple(name for name, own in sources.items() if not own.path) or tuple(sources)
    for path in paths:
        name, _, rest = path.partition("=")
        if rest and name in sources and not Path(path).exists():
            given[name,].append(rest)
        elif any(sources[one].is_like(sources[other]) for one, other in combinations(open_, 2)):
            raise ConfigError(f"Say whose labels these are, as in --labels {open_[0]}={path}")
        else:
            given[open_].append(path)
    return given


def _of_sources(config: Config, given: Collection[tuple[str, ...]]) -> Iterator[Delivery]:
    """The files of each source that has a path, unless --labels stands in for it."""
    for name, own in config.label_sources.items():
        if own.path and (name,) not in given:
            source = FileSource(config, name)
            for file, version in source.versions().items():
                yield source.read(file, version, wall_clock(), whole=True)
            source.judge()
