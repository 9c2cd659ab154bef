"""The kinds of value that settings have, and how each is read from what people write."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    SerializationInfo,
    TypeAdapter,
)

from monitor.time import format_duration, parse_duration, time_zone


def _duration(value: object) -> int:
    duration = parse_duration(str(value))
    if not 0 < duration <= parse_duration("36500d"):
        raise ValueError("expected a duration from 1s to 36500d")
    return duration


def _window(name: str) -> str:
    _duration(name)
    return name


def _by_alert(value: object) -> object:
    if isinstance(value, dict):
        return value
    if not value:
        return {}
    # Checked before it is copied, so that a bad time is one error.
    return dict.fromkeys(get_args(DriftAlert), TypeAdapter(LocalTime).validate_python(value))


def _zone(name: str) -> str:
    try:
        return str(time_zone(name))
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a zone's name, such as Asia/Tokyo or Europe/Berlin") from None


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text):
        raise ValueError("expected a URL with no password, such as https://example.com/monitor")
    return text.rstrip("/")


def _factor(value: float) -> float:
    if not value:
        raise ValueError("expected a number other than 0")
    return value


def as_list(value: object) -> Sequence[object]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _word(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _for_people(duration: int, info: SerializationInfo) -> object:
    return format_duration(duration) if info.context == "for people" else duration


Duration = Annotated[int, BeforeValidator(_duration), PlainSerializer(_for_people)]
LocalTime = Annotated[datetime, BeforeValidator(lambda value: datetime.fromisoformat(str(value)))]
"""With no zone, it is in `timezone`: see `Config.moment`."""
DriftAlert = Literal[
    "recall_drop",
    "cost_rise",
    "false_positive_rise",
    "error_rise",
    "bias_shift",
    "flag_rate_shift",
    "score_shift",
    "feature_shift",
]
TimeByAlert = Annotated[dict[DriftAlert, LocalTime], BeforeValidator(_by_alert)]
Zone = Annotated[str, AfterValidator(_zone)]
Url = Annotated[str, AfterValidator(_url)]
WindowName = Annotated[str, AfterValidator(_window)]
Word = Annotated[str, BeforeValidator(_word)]
Listed = BeforeValidator(as_list)
Factor = Annotated[float, AfterValidator(_factor)]
Money = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]
