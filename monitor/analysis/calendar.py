"""Days, weeks and months as the clocks of a time zone show them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import Literal

from monitor.summaries.history import Span
from monitor.time import SECOND, from_datetime, time_zone

CalendarUnit = Literal["day", "week", "month"]


def periods(span: Span, unit: CalendarUnit, zone: str) -> Iterator[Span]:
    """Those that touch the span, whole. Weeks begin on Monday.

    >>> start = from_datetime(datetime(2026, 3, 28), "Europe/Berlin")
    >>> days = periods(Span(start, start + 10**11), "day", "Europe/Berlin")
    >>> [(end - start) // 3600_000_000 for start, end in days]
    [24, 23]
    """
    first = _floor(_local(span.start, zone), unit)
    for number in count():
        start, end = (from_datetime(_moved(first, unit, number + more)) for more in (0, 1))
        if start >= span.end:
            return
        yield Span(start, end)


def previous(span: Span, zone: str) -> Span:
    """As many months or days as the span is made of, or else as much time."""
    start, end = (_local(time, zone) for time in span)
    months = 12 * (end.year - start.year) + end.month - start.month
    lengths: dict[CalendarUnit, int] = {"month": months, "day": (end.date() - start.date()).days}
    for unit, length in lengths.items():
        if span == (from_datetime(_floor(start, unit)), from_datetime(_floor(end, unit))):
            return Span(from_datetime(_moved(_floor(start, unit), unit, -length)), span.start)
    return Span(2 * span.start - span.end, span.start)


def _local(time: int, zone: str) -> datetime:
    return datetime.fromtimestamp(time // SECOND, time_zone(zone))


def _floor(moment: datetime, unit: CalendarUnit) -> datetime:
    days = {"day": 0, "week": moment.weekday(), "month": moment.day - 1}[unit]
    return moment.replace(hour=0, minute=0, second=0, fold=0) - timedelta(days)


def _moved(start: datetime, unit: CalendarUnit, number: int) -> datetime:
    if unit == "month":
        years, month = divmod(start.month - 1 + number, 12)
        return start.replace(year=start.year + years, month=month + 1)
    return start + timedelta(number * (7 if unit == "week" else 1))
