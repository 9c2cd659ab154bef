"""The settings as a flat list of dotted keys."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from monitor.config.settings import Config, LabelSource, Section


def every_key(section: type[Section] = Config) -> dict[str, FieldInfo]:
    """Sections too, each before its keys."""
    keys = {}
    for name, field in section.model_fields.items():
        keys[name] = field
        if inner := section_of(field):
            keys |= {f"{name}.{key}": value for key, value in every_key(inner).items()}
        elif field.annotation == dict[str, LabelSource]:
            keys |= {f"{name}.NAME.{key}": own for key, own in every_key(LabelSource).items()}
    return keys


def is_secret(key: str) -> bool:
    """
    >>> is_secret("auth.token"), is_secret("auth.token_file"), is_secret("models.token.threshold")
    (True, False, False)
    """
    return bool(re.search(r"(password|secret|token|proxy|proxy_url)$", key))


def section_of(field: FieldInfo) -> type[Section] | None:
    if get_origin(field.annotation) is dict:
        return None
    kinds = (field.annotation, *get_args(field.annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)


def dotted(
    tree: Mapping[str, Any], is_section: Callable[[Mapping[str, Any]], bool] = lambda _: True
) -> Iterator[tuple[str, Any]]:
    """
    >>> dict(dotted({"cost": {"false_positive": 10}, "threshold": 0.3}))
    {'cost.false_positive': 10, 'threshold': 0.3}
    """
    for key, value in tree.items():
        if isinstance(value, Mapping) and is_section(value):
            yield from ((f"{key}.{inner}", own) for inner, own in dotted(value, is_section))
        else:
            yield str(key), value
