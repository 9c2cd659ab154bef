"""Settings from a YAML file, variables and `--set`, each overriding the one before."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import ReaderError

from monitor.config.checks import conflicts
from monitor.config.keys import dotted, every_key, is_secret
from monitor.config.settings import Config, OwnSettings
from monitor.errors import ConfigError

Tree = dict[str, Any]

UNANSWERED = "???"
"""What `monitor init` writes where it has a question."""

_PREFIX = "MONITOR_"


def load_config(
    path: Path | None = None, assignments: Iterable[str] = (), defaults: Path | None = None
) -> Config:
    files = [file for file in (defaults, path) if file]
    return make_config(*files, *_from_environment(), *map(_from_assignment, assignments))


def assigned(assignments: Iterable[str]) -> Tree:
    return reduce(_merged, map(_from_assignment, assignments), Tree())


def make_config(*layers: Mapping[str, Any] | Path) -> Config:
    """From mappings and YAML files, each overriding those before it."""
    trees = (_from_file(layer) if isinstance(layer, Path) else dict(layer) for layer in layers)
    tree: Tree = reduce(_merged, trees, Tree())
    texts = ((key, value) for key, value in dotted(tree) if isinstance(value, str))
    if questions := ", ".join(key for key, text in texts if text == UNANSWERED):
        raise ConfigError(
            f"The config has questions that are not answered yet: {questions}. Replace each "
            f"{UNANSWERED} there, or answer with --set KEY=VALUE."
        )
    if tree.get("ledger", {}) is None:  # It needs no key, so naming it switches it on.
        tree["ledger"] = {}
    try:
        config = Config.model_validate(_without_nulls(tree))
    except ValidationError as error:
        raise ConfigError("\n".join(map(_explain, error.errors()))) from None
    if problems := list(conflicts(config)):
        raise ConfigError("\n".join(problems))
    return config


class _Constructor(SafeConstructor):
    """Leaves dates and booleans as text, and numbers unless they would be written back the same.
    `007` may be a name, and a setting that wants another type reads it from the text."""

    def construct_number(self, node: Any) -> object:
        whole = node.tag.endswith("int")
        number = self.construct_yaml_int(node) if whole else self.construct_yaml_float(node)
        return number if str(number) == node.value else node.value


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
_Constructor.add_constructor("tag:yaml.org,2002:bool", SafeConstructor.construct_yaml_str)


def _parse(source: Path | str, name: str) -> Any:
    # YAML 1.2, in which NO and yes are text.
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.composer.warn_double_anchors = False  # The warning quotes both lines.
    try:
        return yaml.load(source)
    except ReaderError:
        raise ConfigError(f"{name} is not YAML text. Save it as UTF-8.") from None
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        # The parser's own message quotes the text, which may be a secret.
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        advice = "Check indents and brackets, and quote a value that starts with a sign, as '*a'."
        advice = "A key is there twice." if isinstance(error, DuplicateKeyError) else advice
        raise ConfigError(f"{name}{where} is not valid YAML. {advice}") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {name}: {error.strerror}") from None


def _from_file(path: Path) -> Tree:
    tree = _parse(path, str(path)) or {}
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} must hold `key: value` lines")
    return tree


def _from_assignment(assignment: str) -> Tree:
    key, equals, text = assignment.partition("=")
    if not equals or not key:
        raise ConfigError("--set takes dotted.key=value, such as --set threshold=0.3")
    keys = key.strip().split(".")
    if keys[0] == "models":
        # A model's name may have dots. It reaches up to the first setting.
        settings = (n for n, part in enumerate(keys[2:], 2) if part in OwnSettings.model_fields)
        end = next(settings, 2)
        keys[1:end] = [".".join(keys[1:end])] if keys[1:] else []
    return _nested(keys, _parse(text, f"The value of --set {key}"))


def _from_environment() -> Iterator[Tree]:
    for name, text in sorted(os.environ.items()):
        keys = name.removeprefix(_PREFIX).lower().split("__")
        # Other names are not ours: Kubernetes sets MONITOR_PORT for a service of this name.
        given = text or keys[0] == "auth"  # An empty token must not open the door.
        if name.startswith(_PREFIX) and keys[0] in Config.model_fields and given:
            structured = text.startswith(("[", "{")) and not is_secret(keys[-1])
            yield _nested(keys, _parse(text, name) if structured else text)


def _nested(keys: list[str], value: Any) -> Tree:
    return {keys[0]: _nested(keys[1:], value) if keys[1:] else value}


def _merged(base: Tree, over: Tree) -> Tree:
    nested = {
        key: _merged(base[key], value)
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | over | nested


def _without_nulls(tree: Any) -> Any:
    """A key with no value is as good as absent."""
    if not isinstance(tree, Mapping):
        return tree
    return {str(key): _without_nulls(value) for key, value in tree.items() if value is not None}


def _explain(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"Unknown setting {key}.{_suggestion([str(part) for part in error['loc']])}"
    if error["type"] == "missing":
        if not (field := every_key().get(key)):  # In a list's item, or in one model's settings.
            return f"{key} is required."
        choices = "|".join(a for a in get_args(field.annotation) if isinstance(a, str)) or "VALUE"
        return f"{key} is required. {field.description} Add --set {key}={choices}"
    if error["type"] == "model_type" and (
        keys := [k for k in every_key() if k.startswith(f"{key}.")]
    ):
        return f"{key} is a section, with keys such as {keys[0]}."
    return f"{key}: {error['msg'].removeprefix('Value error, ')}"


def _suggestion(parts: Sequence[str]) -> str:
    """The nearest key beside the unknown one, or the same key in another section."""
    per_model = parts[0] == "models" and len(parts) > 2
    prefix = f"models.{parts[1]}." if per_model else ""
    *section, name = parts[2:] if per_model else parts
    named = parts[2] if parts[:2] == ["labels", "sources"] and len(parts) > 3 else "NAME"
    known = every_key(OwnSettings if per_model else Config)
    keys = {key: key.split(".") for key in (own.replace("NAME", named) for own in known)}
    siblings = {path[-1]: key for key, path in keys.items() if path[:-1] == section}
    anywhere = {path[-1]: key for key, path in reversed(keys.items())}
    for names, cutoff in ((siblings, 0.6), (anywhere, 0.8)):
        if nearest := get_close_matches(name.lower(), names, 1, cutoff):
            return f" Did you mean {prefix}{names[nearest[0]]}?"
    return f" The keys there are {', '.join(siblings)}." if siblings else ""
