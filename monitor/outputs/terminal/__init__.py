"""The report as tables for people."""

from collections.abc import Iterator

from rich.console import Console

from monitor.outputs.as_json import Json
from monitor.outputs.terminal.answers import (
    advice_blocks,
    comparison_blocks,
    period_blocks,
    span_blocks,
)
from monitor.outputs.terminal.layout import Block, Heading, draw
from monitor.outputs.terminal.models import model_blocks
from monitor.outputs.terminal.overview import alert_blocks, doubt_blocks, input_blocks

_NARROWEST = 64


def print_report(report: Json) -> None:
    _print(_blocks(report))


def print_comparison(comparison: Json) -> None:
    _print(comparison_blocks(comparison))


def print_advice(advice: Json) -> None:
    _print(advice_blocks(advice))


def _print(blocks: Iterator[Block]) -> None:
    console = Console(highlight=False)
    console.width = max(console.width, _NARROWEST)
    draw(console, blocks)


def _blocks(report: Json) -> Iterator[Block]:
    yield from input_blocks(report)
    yield from span_blocks(report)
    yield from doubt_blocks(report)
    yield from alert_blocks(report)
    for name, model in report["models"].items():
        yield Heading(f"Model {name} ({model['task']})")
        yield from model_blocks(model, report)
        yield from period_blocks(model, report)
