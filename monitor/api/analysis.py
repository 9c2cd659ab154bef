"""Questions from a notebook: to a `Monitor`, to files, or to a state."""

import html
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from datetime import date
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

from monitor.analysis.compare import CompareQuestion, compare
from monitor.analysis.mistakes import MistakesQuestion, every_mistake
from monitor.analysis.period import ReportQuestion, period_report
from monitor.analysis.question import PartQuestion, Question
from monitor.analysis.records import Records, answer
from monitor.analysis.threshold import ThresholdQuestion, threshold
from monitor.analysis.timeline import timeline
from monitor.analysis.worst import WorstQuestion, worst
from monitor.config.load import make_config
from monitor.errors import ConfigError
from monitor.outputs.as_json import Json
from monitor.outputs.glossary import COMPARED
from monitor.service.reading import Inputs, of_files, of_state

Time = str | date | None
Paths = str | PathLike[str] | Sequence[str | PathLike[str]]
Q = TypeVar("Q", bound=Question)

_TIMES = ("start", "end", "time", "label_time")


class Answer(dict[str, Any]):
    """The JSON of an answer."""

    def to_frame(self) -> Any:
        """Its rows as a pandas DataFrame, with nested figures as `final.recall`."""
        try:
            pandas = import_module("pandas")
        except ImportError:
            raise ConfigError("A data frame needs pandas: pip install pandas") from None
        frame = pandas.json_normalize(self._rows())
        times = (name for name in _TIMES if name in frame)
        return frame.assign(
            **{t: pandas.to_datetime(frame[t], format="ISO8601", utc=True) for t in times}
        )

    def _rows(self) -> list[Json]:
        rows: list[Json] = self["rows"]
        return rows


class Report(Answer):
    def _rows(self) -> list[Json]:
        """Each model's periods, or else its final windows."""
        return [
            {"model": name} | {key: own for key, own in row.items() if not _is_table(own)}
            for name, model in self["models"].items()
            for row in model.get("periods")
            or [{"window": key} | window for key, window in model["windows"].items()]
        ]

    def _repr_html_(self) -> str:
        """In a frame of its own, so that the page and the notebook leave each other alone."""
        from monitor.outputs.page import render_page

        page, size = html.escape(render_page(self)), 'width="100%" height="760" style="border:0"'
        return f'<iframe title="Report" sandbox="allow-scripts" {size} srcdoc="{page}"></iframe>'


class Differences(Answer):
    def _rows(self) -> list[Json]:
        return [
            {"figure": name, "a": self["a"][name], "b": self["b"][name]}
            | {
                f"difference{end}": self[f"{name}_difference{end}"]
                for end in ("", "_interval", "_bounds")
            }
            for name in COMPARED
        ]


class Advice(Answer):
    def _rows(self) -> list[Json]:
        whole = {key: self[key] for key in (*self["today"], "today")}
        return [{"value": value} | own for value, own in self.get("segments", {}).items()] or [
            whole
        ]


class Timeline(Answer):
    def _rows(self) -> list[Json]:
        columns = {key: own for key, own in self.items() if isinstance(own, list)}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_table(value: object) -> bool:
    """A curve, a trend or the segments."""
    return isinstance(value, dict) and any(isinstance(own, dict | list) for own in value.values())


class Questions(ABC):
    """Each takes the parameters of its route, with `start` and `end` for `from` and `to`."""

    def report(self, *, start: Time = None, end: Time = None, **more: Any) -> Report:
        """Every figure and alert, as `monitor report --json` gives them. A notebook shows it as
        the page. Takes `by`, `model` and `segment_curves`."""
        return Report(self._ask(period_report, ReportQuestion, start, end, **more))

    def incidents(self, *, start: Time = None, end: Time = None) -> list[Json]:
        """Those of the report, oldest first."""
        return list(self.report(start=start, end=end)["incidents"])

    def compare(
        self, a: str, b: str, *, start: Time = None, end: Time = None, **more: Any
    ) -> Answer:
        """Two models, or versions as `model@version`. Takes `flag_rate`."""
        return Differences(self._ask(compare, CompareQuestion, start, end, a=a, b=b, **more))

    def threshold(self, *, start: Time = None, end: Time = None, **more: Any) -> Answer:
        """The cheapest within `max_flag_rate` or `max_flagged`. Takes `by` and `model`."""
        return Advice(self._ask(threshold, ThresholdQuestion, start, end, **more))

    def worst(self, field: str, *, start: Time = None, end: Time = None, **more: Any) -> Answer:
        """A field's values by excess loss. Takes `model`, `search`, `limit` and `offset`."""
        return Answer(self._ask(worst, WorstQuestion, start, end, field=field, **more))

    def timeline(self, *, start: Time = None, end: Time = None, **more: Any) -> Answer:
        """Figures over time. Takes `model`, and `field` with `value`, or `version`."""
        return Timeline(self._ask(timeline, PartQuestion, start, end, **more))

    def mistakes(
        self, kind: str = "missed", *, start: Time = None, end: Time = None, **more: Any
    ) -> Answer:
        """Each `missed` fraud or `false_alarm`. Takes `limit`, `offset`, and as `timeline`."""
        return Answer(self._ask(every_mistake, MistakesQuestion, start, end, kind=kind, **more))

    def _ask(
        self,
        of: Callable[[Records, Q], Json],
        question: type[Q],
        /,
        start: Time,
        end: Time,
        **more: Any,
    ) -> Json:
        return answer(self._records, of, question.of({"from": start, "to": end} | more))

    @abstractmethod
    def _records(self) -> AbstractContextManager[Records]: ...


class Analysis(Questions):
    """Of files, which are read once; or with none, of the state as each question finds it.

    `config` is a mapping or the path of a YAML file. Keyword arguments override it.
    """

    def __init__(
        self,
        config: Mapping[str, Any] | str | PathLike[str] | None = None,
        *,
        paths: Paths = (),
        label_paths: Paths = (),
        **settings: Any,
    ) -> None:
        base = Path(config) if isinstance(config, str | PathLike) else config or {}
        self.config, self._stack = make_config(base, settings), ExitStack()
        self._inputs = inputs = Inputs(_listed(paths), _listed(label_paths))
        self._read = (
            self._stack.enter_context(of_files(self.config, inputs, True)) if paths else None
        )

    def close(self) -> None:
        """Frees what is kept of the files. Otherwise that happens with the last reference."""
        self._stack.close()

    def _records(self) -> AbstractContextManager[Records]:
        return nullcontext(self._read) if self._read else of_state(self.config, self._inputs)


def _listed(paths: Paths) -> list[str]:
    return [fspath(paths)] if isinstance(paths, str | PathLike) else [fspath(p) for p in paths]
