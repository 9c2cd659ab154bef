"""Headings, paragraphs and tables of plain strings, drawn so that no number is ever cut."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_GAP = 2
_WIDEST_NAME = 28
"""Longer names are folded. No formatted number is that long, except as a pair."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""
    indent: int = 0


@dataclass(frozen=True)
class Grid:
    """The first cell of a row names it. An empty row is a gap."""

    caption: str
    header: list[str]
    rows: list[list[str]]


Block = Heading | Paragraph | Grid


def draw(console: Console, blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Heading(text):
                console.print()
                console.print(_text(text, "bold"))
                console.rule(style="dim")
            case Paragraph(text, style, indent):
                for line in _text(text, style).wrap(console, console.width - indent):
                    line.rstrip()
                    console.print(" " * indent, line, sep="")
            case Grid(caption):
                console.print()
                console.print(_text(caption, "bold"))
                for index, table in enumerate(_tables(block, console.width)):
                    console.line(bool(index))
                    console.print(table)


def _text(text: str, style: str = "") -> Text:
    return Text(_printable(text), style, overflow="fold")


def _printable(text: str) -> str:
    """Control characters in a user's names are shown, never obeyed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _tables(grid: Grid, width: int) -> Iterator[Table]:
    """As many tables as it takes to show every column whole."""
    names, *widths = (_width(grid, column) for column in range(len(grid.header)))
    names = min(names, _WIDEST_NAME)
    for columns in _groups(widths, width - names):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        table.add_column(_text(grid.header[0]), max_width=names, overflow="fold")
        for column in columns:
            heading = _text(grid.header[column])
            table.add_column(heading, justify="right", width=widths[column - 1], overflow="fold")
        for row in grid.rows:
            style = "dim" if row and row[0].startswith(" ") else ""
            table.add_row(*(_text(row[column]) for column in (0, *columns) if row), style=style)
        yield table


def _width(grid: Grid, column: int) -> int:
    """A heading may wrap between its words."""
    words = [min(cell_len(w), _WIDEST_NAME) for w in _printable(grid.header[column]).split()]
    return max([1, *words, *(cell_len(_printable(row[column])) for row in grid.rows if row)])


def _groups(widths: list[int], room: int) -> list[list[int]]:
    groups: list[list[int]] = []
    left = 0
    for column, width in enumerate(widths, start=1):
        if width + _GAP > left:
            groups.append([])
            left = room
        groups[-1].append(column)
        left -= width + _GAP
    return groups
