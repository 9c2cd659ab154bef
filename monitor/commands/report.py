"""`monitor report`, `compare` and `threshold`."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from monitor.analysis.period import ReportQuestion
from monitor.analysis.records import Records, answer
from monitor.commands.progress import progress_bar
from monitor.config.settings import Config
from monitor.errors import ConfigError
from monitor.outputs.as_json import Json
from monitor.service.reading import Inputs, of_files, of_state

Q = TypeVar("Q")


def ask(
    config: Config, inputs: Inputs, of: Callable[[Records, Q], Json], asked: Q, rows: bool = True
) -> Json:
    """`rows` says that the question needs single events."""
    if not inputs.files:
        return answer(partial(of_state, config, inputs), of, asked)
    with ExitStack() as stack:
        with progress_bar() as on_progress:
            records = stack.enter_context(of_files(config, inputs, rows, on_progress))
        return of(records, asked)


def _check_page_path(html: Path, inputs: list[str]) -> None:
    """`--html jan.csv feb.csv` is easily typed."""
    try:
        if not html.is_file():
            return
        with html.open("rb") as file:
            start = file.read(2**20)
    except OSError as error:
        raise ConfigError(f"Cannot write {html}: {error.strerror}") from error
    is_report = start.startswith(b"<!doctype html>") and b'json" id="words">' in start
    if (start and not is_report) or html.resolve() in {Path(name).resolve() for name in inputs}:
        raise ConfigError(
            f"--html would overwrite {html}, which is not an earlier report. "
            "Give the page a name of its own, as in --html report.html FILE"
        )


def write_page(html: Path, config: Config, inputs: Inputs, asked: ReportQuestion) -> Json:
    """Returns its report."""
    from monitor.analysis.saved_report import saved_report
    from monitor.outputs.page import render_page
    from monitor.outputs.page.about import about

    _check_page_path(html, [*inputs.files, *inputs.labels])
    result = ask(config, inputs, saved_report, asked)
    try:
        html.write_text(render_page(result, about(config, *inputs[:2])), encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {html}: {error.strerror}") from error
    del result["answers"]
    return result


def print_json(result: Json) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
