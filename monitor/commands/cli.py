"""The commands and their options. Each imports its work when called, so that --help is quick."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.commands.process import prepare_process
from monitor.errors import ConfigError, MonitorError
from monitor.time import parse_time

if TYPE_CHECKING:
    from monitor.config.settings import Config
    from monitor.service.reading import Inputs

app = typer.Typer(
    help="A streaming monitor for models in production: Kafka in, metrics and alerts out.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A traceback with local variables could show payloads and secrets.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"monitor {version('monitor')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


ConfigFile = Annotated[Path | None, typer.Option("--config", "-c", help="A YAML config file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="One setting, such as threshold=0.3. Repeatable."
    ),
]
LabelOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--labels", metavar="FILE", help="Labels to join by id, or SOURCE=FILE. Repeatable."
    ),
]
FileArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="CSV, JSON, Parquet or Avro files, globs, folders or buckets; - for standard input.",
        show_default=False,
    ),
]
AsOf = Annotated[
    str | None, typer.Option(metavar="TIME", help="Set the clocks to TIME; ignore what is later.")
]
From = Annotated[str | None, typer.Option("--from", metavar="TIME", help="The period's start.")]
To = Annotated[
    str | None, typer.Option("--to", metavar="TIME", help="The first instant that is left out.")
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="One of several models.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]

_USUAL_FILE = Path("monitor.yaml")


def _load(path: Path | None, settings: list[str] | None) -> "Config":
    from monitor.config.load import load_config

    if path is None and _USUAL_FILE.exists():
        logging.getLogger(__name__).warning(
            "No config file is read. Did you mean -c %s?", _USUAL_FILE
        )
    return load_config(path, settings or ())


def _time(option: str, text: str | None, config: "Config") -> int | None:
    try:
        return None if text is None else parse_time(text, config.timezone)
    except ValueError:
        raise ConfigError(
            f"{option} takes an ISO 8601 time, such as 2026-08-20T03:00:00Z"
        ) from None


def _inputs(
    config: "Config", files: list[str] | None, labels: list[str] | None, as_of: str | None
) -> "Inputs":
    from monitor.service.reading import Inputs

    return Inputs(files or [], labels or [], _time("--as-of", as_of, config))


@app.command()
def demo(
    kafka: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Produce the stream to Kafka instead, for `monitor run` with the same settings.",
        ),
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Watch a simulated fraud model break. Needs no Kafka."""
    from monitor.commands.demo import demo_config, produce_demo, serve_demo

    if kafka is None:
        serve_demo(demo_config(config, settings or []))
    else:
        produce_demo(_load(config, settings), kafka)


@app.command()
def run(
    files: FileArguments = None,
    labels: LabelOptions = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Consume Kafka, or files, and serve metrics and the page."""
    from monitor.commands.run import run

    run(_load(config, settings), files or [], labels or [])


@app.command()
def worker(config: ConfigFile = None, settings: Settings = None) -> None:
    """Be one member of a scaled-out deployment, whose sums `monitor run` merges."""
    from monitor.commands.worker import work

    work(_load(config, settings))


@app.command()
def report(
    files: FileArguments = None,
    labels: LabelOptions = None,
    as_of: AsOf = None,
    start: From = None,
    end: To = None,
    by: Annotated[
        str | None, typer.Option(metavar="day|week|month", help="Add each calendar period.")
    ] = None,
    model: Model = None,
    json: AsJson = False,
    html: Annotated[Path | None, typer.Option(help="Also write the page, as one file.")] = None,
    segment_curves: Annotated[
        bool, typer.Option("--segment-curves", help="Give each segment its curves in the JSON.")
    ] = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Show the figures and the alerts of files, or with no FILE of the state."""
    from monitor.analysis.period import ReportQuestion, period_report
    from monitor.commands.report import ask, print_json, write_page

    given = {"from": start, "to": end, "by": by, "model": model, "segment_curves": segment_curves}
    asked, loaded = ReportQuestion.of(given), _load(config, settings)
    inputs = _inputs(loaded, files, labels, as_of)
    if html:
        result = write_page(html, loaded, inputs, asked)
    else:
        result = ask(loaded, inputs, period_report, asked, rows=asked.is_given)
    if json:
        print_json(result)
    else:
        from monitor.outputs.terminal import print_report

        print_report(result)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A model, or model@version.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Its challenger.")],
    files: FileArguments = None,
    labels: LabelOptions = None,
    as_of: AsOf = None,
    start: From = None,
    end: To = None,
    flag_rate: Annotated[
        float | None, typer.Option(help="The share that both flag. Default: what A has flagged.")
    ] = None,
    json: AsJson = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Judge two models or versions on the same transactions, at an equal flag rate."""
    from monitor.analysis.compare import CompareQuestion, compare
    from monitor.commands.report import ask, print_json

    asked = CompareQuestion.of({"a": a, "b": b, "from": start, "to": end, "flag_rate": flag_rate})
    loaded = _load(config, settings)
    result = ask(loaded, _inputs(loaded, files, labels, as_of), compare, asked)
    if json:
        print_json(result)
    else:
        from monitor.outputs.terminal import print_comparison

        print_comparison(result)


@app.command()
def threshold(
    files: FileArguments = None,
    labels: LabelOptions = None,
    as_of: AsOf = None,
    start: From = None,
    end: To = None,
    max_flag_rate: Annotated[
        float | None, typer.Option(help="The share that may be flagged, such as 0.01.")
    ] = None,
    max_flagged: Annotated[
        str | None, typer.Option(metavar="N/d", help="How many may be flagged, such as 80/d.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Share the capacity among its values.")
    ] = None,
    model: Model = None,
    json: AsJson = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Find the cheapest threshold within a capacity, and hold it against today's."""
    from monitor.analysis.threshold import ThresholdQuestion, threshold
    from monitor.commands.report import ask, print_json

    limits = {"max_flag_rate": max_flag_rate, "max_flagged": max_flagged}
    asked = ThresholdQuestion.of({"from": start, "to": end, "by": by, "model": model} | limits)
    loaded = _load(config, settings)
    if files and by and by not in loaded.segments:
        loaded = _load(config, [*(settings or []), f"segments={by}"])
    result = ask(loaded, _inputs(loaded, files, labels, as_of), threshold, asked)
    if json:
        print_json(result)
    else:
        from monitor.outputs.terminal import print_advice

        print_advice(result)


@app.command()
def backfill(
    files: FileArguments = None,
    labels: LabelOptions = None,
    to: Annotated[
        str | None, typer.Option(metavar="TIME", help="Leave out the predictions from TIME on.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Load history, or labels alone, from files into the state."""
    from monitor.commands.run import load_history

    loaded = _load(config, settings)
    load_history(loaded, files or [], labels or [], _time("--to", to, loaded))


@app.command()
def rebuild(config: ConfigFile = None, settings: Settings = None) -> None:
    """Work history and alerts out again from the ledger, under the present settings."""
    from monitor.commands.run import rebuild_state

    rebuild_state(_load(config, settings))


@app.command()
def init(
    files: FileArguments = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new file.")] = _USUAL_FILE,
    settings: Settings = None,
) -> None:
    """Look at files or, with no FILE, at a topic, and write a config with questions to answer."""
    from monitor.commands.init import init
    from monitor.config.load import load_config

    init(load_config(None, settings or ()), settings or [], files or [], output)


@app.command()
def check(config: ConfigFile = None, settings: Settings = None) -> None:
    """Test the config and the connection, and show how the latest messages would be read."""
    from monitor.commands.check import check

    check(_load(config, settings))


def main() -> None:
    prepare_process()
    try:
        app(prog_name="monitor")
    except MonitorError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
