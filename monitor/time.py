"""Times and durations are whole microseconds; times count from the epoch, in UTC."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

UNDATED = -(2**61)
"""The time of an event that has none, and of a clock not yet set: before every real time."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


def wall_clock() -> int:
    return time.time_ns() // 1000


@lru_cache
def parse_duration(text: str) -> int:
    """
    >>> parse_duration("1h30m") == 90 * MINUTE
    True
    """
    if not re.fullmatch(r"(\d{1,9}[wdhms])+", text):
        raise ValueError("expected a duration with a unit, such as 30s, 5m, 24h, 7d or 2w")
    return sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"(\d+)(\w)", text))


def format_duration(duration: int) -> str:
    """The two largest units, for people.

    >>> format_duration(DAY + 2 * HOUR + 5 * MINUTE)
    '1d2h'
    """
    parts: list[str] = []
    for unit in "dhms":
        count, duration = divmod(duration, _UNITS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def time_zone(name: str) -> tzinfo:
    """The default works on a machine that has no database of zones."""
    return UTC if name == "UTC" else ZoneInfo(name)


def from_datetime(moment: datetime, zone: str = "UTC") -> int:
    """`zone` is for a moment that names none."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))
    return (aware - _EPOCH) // timedelta(microseconds=1)


def parse_time(text: str, zone: str = "UTC") -> int:
    """ISO 8601. Raises ValueError."""
    return from_datetime(datetime.fromisoformat(text), zone)


def format_time(moment: int | None) -> str | None:
    """
    >>> format_time(DAY), format_time(UNDATED)
    ('1970-01-02T00:00:00Z', None)
    """
    if moment is None or moment <= UNDATED:
        return None
    return (_EPOCH + timedelta(microseconds=int(moment))).isoformat().replace("+00:00", "Z")
