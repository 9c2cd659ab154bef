"""The `Monitor` class."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from prometheus_client.registry import Collector

from monitor.analysis.records import Records
from monitor.api.analysis import Questions
from monitor.api.intake import Intake
from monitor.api.merging import Contents, absorb
from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.engine.snapshot import Snapshot
from monitor.errors import ConfigError
from monitor.events.batch import Batch
from monitor.labels.ledger import Ledger
from monitor.outputs.as_json import Json
from monitor.outputs.prometheus import FamilyCollector, snapshot_families
from monitor.outputs.report import report
from monitor.service.doubt_log import DoubtLog
from monitor.service.reject_log import RejectLog
from monitor.state.schema import State
from monitor.summaries.windows import ALL
from monitor.time import wall_clock


class Monitor(Questions):
    """Metrics and alerts for the predictions that it is given. Any thread may call any method.

    `config` is a mapping or the path of a YAML file. Keyword arguments override it.

    >>> monitor = Monitor(threshold=0.3)
    >>> monitor.update(score=0.9, label=True)
    >>> monitor.update_many(score=[0.1, 0.2, 0.4], label=[0, 1, 0])
    >>> monitor.window("all")["recall"]
    0.5
    """

    def __init__(
        self, config: Mapping[str, Any] | str | PathLike[str] | None = None, **settings: Any
    ) -> None:
        base = Path(config) if isinstance(config, str | PathLike) else config or {}
        chosen = make_config(base, settings)
        self.__setstate__(Contents(chosen, State(), {}, 0))

    def update(self, event: Mapping[str, Any] | None = None, /, **fields: Any) -> None:
        """Adds one prediction. A bad one is counted and logged, and raises nothing."""
        with self._lock:
            if self._events.add({**event, **fields} if event else fields):
                self._flush()

    def update_many(self, data: Any = None, /, **columns: Any) -> None:
        """Adds predictions from a pandas, Polars or Arrow table, or from arrays by name.

        Bad rows are counted and logged. A missing column raises InputError, and adds nothing.
        """
        with self._lock:
            self._flush(self._events.read(data, columns))

    def update_label(
        self, label: Mapping[str, Any] | None = None, /, *, source: str | None = None, **fields: Any
    ) -> None:
        """Adds one late label, for the predictions with its id. With several `labels.sources`,
        `source` names its own."""
        intake = self._intake_of(source)
        with self._lock:
            if intake.add({**label, **fields} if label else fields):
                self._flush()

    def update_labels(
        self, data: Any = None, /, *, source: str | None = None, **columns: Any
    ) -> None:
        """Adds late labels, from anything that `update_many` takes. Sources may come in any order:
        nothing is judged beyond the one that is furthest behind."""
        intake = self._intake_of(source)
        with self._lock:
            self._flush(intake.read(data, columns))

    def window(
        self,
        name: str = ALL,
        model: str | None = None,
        basis: Literal["final", "current", "projected"] = "final",
    ) -> Json:
        """One window of the report. `model` may be left out while there is only one.

        Raises LookupError if the report has no such window.
        """
        snapshot = self._snapshot()
        model = snapshot.chosen_model(model, LookupError)
        spans = {
            kind: {name: spans[name]} if name in spans else {}
            for kind, spans in snapshot.spans[model].items()
        }
        narrowed = replace(
            snapshot, tasks={model: snapshot.tasks[model]}, spans={model: spans}, features={}
        )
        figures = report(narrowed)["models"][model]
        windows: dict[str, Json] = figures.get("windows" if basis == "final" else basis, {})
        if name not in windows:
            raise LookupError(
                f"Model {model!r} has no {basis} window {name!r}. The windows are "
                f"{', '.join([*self.config.windows, ALL])}. With late labels, those that cannot "
                "be known yet are left out."
            )
        return windows[name]

    def collector(self) -> Collector:
        """For a prometheus-client registry: the series of `monitor run`, as of each scrape."""
        return FamilyCollector(
            lambda: snapshot_families(self._snapshot(), self.config.external_url)
        )

    def merge(self, other: "Monitor") -> Self:
        """Adds the events of another monitor to this one's figures, and returns this one.

        Alerts are not merged. Raises ConfigError, and changes nothing, if the two do not fit.
        """
        if other is self:
            raise ConfigError("Merging a monitor with itself would count each event twice.")
        contents = other._contents()
        with self._lock:
            self._flush()
            absorb(self._pipeline, contents)
        return self

    def close(self) -> None:
        """Frees the ledger, if there is one. Otherwise that happens with the last reference."""
        with self._lock:
            if self._pipeline.ledger:
                self._pipeline.ledger.close()

    def __getstate__(self) -> Contents:
        if self.config.keeps_ledger:
            raise ConfigError("A monitor with a ledger cannot be pickled: that is temporary.")
        return self._contents()

    def __setstate__(self, contents: Contents) -> None:
        self.config = config = contents.config
        ledger = Ledger(config) if config.keeps_ledger else None
        self._pieces = contents.pieces
        self._pipeline = Pipeline(config, contents.state, self._pieces, ledger=ledger)
        self._events = Intake(config, offset=contents.offset)
        self._labels = {name: Intake(config, (name,)) for name in config.label_sources}
        self._rejects = RejectLog("number")
        self._doubts = DoubtLog()
        self._lock = threading.RLock()

    def _contents(self) -> Contents:
        with self._lock:
            self._flush()
            state = deepcopy(self._pipeline.checkpoint())
            return Contents(self.config, state, dict(self._pieces), self._events.offset)

    @contextmanager
    def _records(self) -> Iterator[Records]:
        with self._lock:
            records = Records.of(self._pipeline, self._snapshot())
            records = replace(records, pieces=dict(self._pieces))
        yield records

    def _snapshot(self) -> Snapshot:
        with self._lock:
            self._flush()
            snapshot = self._pipeline.snapshot()
            self._doubts.update(snapshot.doubts)
            return snapshot

    def _flush(self, more: Iterable[Batch] = ()) -> None:
        """Alerts are judged once, at the end, so the rows of one table may be in any order."""
        for batches in (self._events.drain(), *map(Intake.drain, self._labels.values()), more):
            for batch in batches:
                self._rejects.add(self._pipeline.add(batch))
        # This lets go of the batches, which may be views of arrays that the caller will change.
        self._pipeline.advance(wall_clock())

    def _intake_of(self, source: str | None) -> Intake:
        if not self.config.labels:
            raise ConfigError(
                "Late labels need the `labels` setting, such as "
                'Monitor(labels={"unlabelled": "unknown"}), and an id in each prediction.'
            )
        if len(self._labels) == 1 and (source is None or not self.config.labels.sources):
            (source,) = self._labels
        if source is None or source not in self._labels:
            raise ConfigError(
                f"Name the source of these labels, as source= one of {[*self._labels]}"
            )
        return self._labels[source]
