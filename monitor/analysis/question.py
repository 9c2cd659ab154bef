"""What can be asked. A query string, a command's options and keyword arguments are read alike."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from monitor.config.settings import Config, Section
from monitor.errors import ConfigError
from monitor.events.batch import VERSION
from monitor.summaries.history import FOREVER, Span
from monitor.time import UNDATED


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("expected ISO 8601, such as 2026-08-01 or 2026-08-20T03:00Z") from None
    if not 1900 <= moment.year < 3000:
        raise ValueError("expected a year from 1900 to 2999")
    return moment


Moment = Annotated[datetime, BeforeValidator(_moment)]


class Question(Section):
    start: Moment | None = Field(default=None, alias="from")
    end: Moment | None = Field(default=None, alias="to")
    """The first instant that is left out."""

    @classmethod
    def of(cls, given: Mapping[str, object]) -> Self:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        stated = {k: own for k, own in given.items() if k not in known or own not in (None, "")}
        try:
            return cls.model_validate(stated)
        except ValidationError as error:
            unknown = f"There is no such parameter. There are: {', '.join(known)}"
            faults = (
                (*e["loc"][:1], unknown if e["type"] == "extra_forbidden" else e["msg"])
                for e in error.errors()
            )
            lines = (": ".join(map(str, fault)).replace("Value error, ", "") for fault in faults)
            raise ConfigError("\n".join(lines)) from None

    def span(self, config: Config) -> Span:
        start = config.moment(self.start) if self.start else UNDATED
        end = config.moment(self.end) if self.end else FOREVER
        if start >= end:
            raise ConfigError("`to` is the first instant left out, so it must be after `from`.")
        return Span(start, end)


class ModelQuestion(Question):
    model: str | None = None


class PartQuestion(ModelQuestion):
    """One value of a segment field, one version, or the whole model."""

    field: str | None = None
    value: str | None = None
    version: str | None = None

    @model_validator(mode="after")
    def _one_part(self) -> Self:
        if (self.field is None) != (self.value is None):
            raise ValueError("field and value go together, as in field=country&value=DE")
        if self.field and self.version:
            raise ValueError("name a version or a field's value, and not both")
        return self

    def part(self, config: Config) -> tuple[str, str]:
        if self.field:
            return segment_field(self.field, config), self.value or ""
        return (VERSION, self.version) if self.version else ("", "")


def segment_field(name: str, config: Config) -> str:
    if name not in config.segments:
        raise ConfigError(f"The field must be one of `segments`: {list(config.segments)}")
    return name
