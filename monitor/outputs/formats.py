"""Numbers and times for people. Rounding never turns something into nothing, or nearly into all."""

import math
from decimal import ROUND_FLOOR, Context

from monitor.metrics.figures import Unit

UNDEFINED = "\N{EN DASH}"
_HUGE = 1e15


def number(value: float | list[float] | None, unit: Unit = "ratio") -> str:
    """
    >>> [number(value) for value in (0.51428, 0.00042, 0.99996, 0, [0.2, 0.4])]
    ['0.514', '0.000420', '0.99996', '0.000', '0.200-0.400']
    >>> number(20170, "money"), number(44.8222, "money"), number(1 - 2e-16)
    ('20,170', '44.822', '1.000')
    """
    if value is None:
        return UNDEFINED
    if isinstance(value, list):
        return "-".join(number(end, unit) for end in value)
    if abs(value) >= _HUGE:
        return f"{value:.3e}"
    if unit in ("count", "weight", "money") and (isinstance(value, int) or abs(value) >= 1000):
        return f"{value:,.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:#.3g}"
    value, decimals = round(value, 12), 3  # Beyond that lies only the error of arithmetic.
    while value < 1 and round(value, decimals) == 1:
        decimals += 1
    return f"{value:,.{decimals}f}"


def difference(value: float | list[float] | None) -> str:
    """In a range of these, a hyphen would read as a sign.

    >>> difference([-0.2, 0.1]), difference([0.1, 0.2]), difference(-0.2)
    ('-0.200 to 0.100', '0.100 to 0.200', '-0.200')
    """
    return " to ".join(map(number, value)) if isinstance(value, list) else number(value)


def score(value: float | None) -> str:
    """Rounded down, so that as a threshold it still flags the score that it stands for.

    >>> score(0.3), score(0.020134567), score(0.99999991234), score(750.0)
    ('0.3', '0.0201345', '0.9999999123', '750')
    """
    if value is None:
        return UNDEFINED
    digits = Context(prec=max(6, _nines(value) + 3), rounding=ROUND_FLOOR)
    return str(float(digits.create_decimal(str(value)))).removesuffix(".0")


def _nines(value: float) -> int:
    """How many a value just under 1 starts with."""
    return math.floor(-math.log10(1 - value)) if 0 < value < 1 else 0


def moment(time: str | None) -> str:
    """
    >>> moment("2026-08-20T23:59:59.999999Z")
    '2026-08-20 23:59'
    """
    return time[:16].replace("T", " ") if time else UNDEFINED
