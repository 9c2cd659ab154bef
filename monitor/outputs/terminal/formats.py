"""Numbers and times for people. Rounding never turns something into nothing, or nearly into all."""

from monitor.metrics.figures import Unit

UNDEFINED = "\N{EN DASH}"
_HUGE = 1e15

Value = float | list[float] | None


def number(value: Value, unit: Unit = "ratio") -> str:
    """
    >>> [number(value) for value in (0.51428, 0.00042, 0.99996, 0, [0.2, 0.4])]
    ['0.514', '0.00042', '0.99996', '0.000', '0.200-0.400']
    >>> number(20170, "money"), number(44.8222, "money")
    ('20,170', '44.822')
    """
    if value is None:
        return UNDEFINED
    if isinstance(value, list):
        return (" to " if value[0] < 0 else "-").join(number(end, unit) for end in value)
    if abs(value) >= _HUGE:
        return f"{value:.3e}"
    if unit in ("count", "weight", "money") and (isinstance(value, int) or abs(value) >= 1000):
        return f"{value:,.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    return _short_of_one(value, 3) if 0.999 < value < 1 else f"{value:,.3f}"


def score(value: float | None) -> str:
    """With enough digits to be used as a threshold.

    >>> score(0.5), score(0.020134567), score(0.99999991)
    ('0.5', '0.0201346', '0.9999999')
    """
    if value is None:
        return UNDEFINED
    return _short_of_one(value, 6) if 0.999 < value < 1 else f"{value:.6g}"


def _short_of_one(value: float, decimals: int) -> str:
    while round(value, decimals) == 1:
        decimals += 1
    return str(round(value, decimals))


def moment(time: str | None) -> str:
    """
    >>> moment("2026-08-20T23:59:59.999999Z")
    '2026-08-20 23:59'
    """
    return time[:16].replace("T", " ") if time else UNDEFINED
