"""Numbers as spreadsheets write them: 0,5 and 1.234,50 and $1,234.50 and 12%."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import Config
from monitor.decode.buffers import contents, from_numpy
from monitor.decode.columns import Columns
from monitor.decode.fields import label_field
from monitor.decode.values import matches
from monitor.errors import InputError

# Patterns are matched against bytes, so these are spelled in UTF-8.
_SPACE = r"(?: |\xc2\xa0|\xe2\x80\xaf)"
_CURRENCY = r"(?:\$|\xe2\x82\xac|\xc2\xa3|\xc2\xa5)"
_GAP = rf"(?:{_SPACE}|'|\xe2\x80\x99)"
_MINUS = r"\xe2\x88\x92"
_SIGNS = (b",", b"%", b"$", b"'", b" ", b"\xc2", b"\xe2")


def _number(decimal: str) -> str:
    group = rf"(?:{_GAP}|{'[.]' if decimal == ',' else ','})"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    bare = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    unit = f"(?:{_SPACE}|{_CURRENCY})*"
    return f"{unit}(?:[+-]|{_MINUS})?{unit}{bare}{unit}%? *"


class NumberSpelling:
    """Rewrites the numbers of one file plainly. The whole file has one decimal mark."""

    def __init__(self, config: Config) -> None:
        roles = ["score", "amount", "weight", "label", "decision"]
        if all(model.task != "multiclass" for model in (config, *config.models.values())):
            roles += ["prediction", "actual"]
        self._names = {getattr(config.fields, role) for role in roles}
        self._names.add(label_field(config, "label"))
        self._decimal: str | None = config.files.decimal

    def plain(self, columns: Columns) -> Columns:
        texts = {
            name: column
            for name, column in columns.values.items()
            if name in self._names and column.type == pa.large_binary()
        }
        if not self._decimal and any(_has(column, b",") for column in texts.values()):
            self._decimal = _decimal_mark(texts)
        decimal = self._decimal or "."
        signs = (*_SIGNS, b".") if decimal == "," else _SIGNS
        plain = {name: _plain(text, decimal) for name, text in texts.items() if _has(text, *signs)}
        return replace(columns, values=columns.values | plain)


def _has(column: pa.Array, *signs: bytes) -> bool:
    data = contents(column)[0].tobytes()
    return any(sign in data for sign in signs)


def _decimal_mark(texts: dict[str, pa.Array]) -> str | None:
    """The one that more of the numbers need."""
    lead, open_to_both = 0, None
    for name, text in texts.items():
        point, comma = matches(text, _number(".")), matches(text, _number(","))
        lead += int(point.sum()) - int(comma.sum())
        if (comma & matches(text, ".*,.*")).any():
            open_to_both = name
    if lead:
        return "." if lead > 0 else ","
    if open_to_both:
        raise InputError(
            f"The commas in `{open_to_both}` may mark decimals or thousands, as in 1,234. "
            "Give the decimal mark with --set 'files.decimal=\",\"' or --set files.decimal=."
        )
    return None


def _plain(text: pa.Array, decimal: str) -> pa.Array:
    plain = text
    thousands = "[.]" if decimal == "," else ","
    for pattern, replacement in (
        (f"{thousands}|{_GAP}|{_CURRENCY}", ""),
        (",", "."),
        (_MINUS, "-"),
        ("%", "e-2"),
    ):
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return pc.if_else(from_numpy(matches(text, _number(decimal))), plain, text)
