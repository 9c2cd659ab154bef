"""What the page says beside its report: the inputs and the settings."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from monitor.config.keys import dotted
from monitor.config.settings import PLUMBING, Config
from monitor.outputs.as_json import Json


def about(config: Config, files: Sequence[str] = (), labels: Sequence[str] = ()) -> Json:
    """A report is handed on, so it has no secret and no folder."""
    given = config.model_dump(
        mode="json", exclude_unset=True, exclude=PLUMBING, context="for people"
    )
    read = {"Files": map(_file_name, files), "Files of labels": map(_file_name, labels)}
    named = config.kafka.topics if "topics" in config.kafka.model_fields_set else ()
    state = {"Read from": ["the monitor's state"], "Topics": named}
    return {
        "version": version("monitor"),
        "inputs": {kind: ", ".join(names) for kind, names in (read if files else state).items()},
        "settings": {key: _shown(key, value) for key, value in dotted(given)},
    }


def _file_name(location: str) -> str:
    """Without its folders, and without a URL's password or signature."""
    path = urlsplit(location).path if "://" in location else location
    return PurePosixPath(path).name or path


def _shown(key: str, value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return _file_name(value) if key.endswith(".path") else value
