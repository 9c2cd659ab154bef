"""`monitor init`: a config with the fields of a topic or a file, and questions for the rest."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor.config.keys import dotted, is_secret
from monitor.config.load import UNANSWERED, assigned
from monitor.config.settings import Config
from monitor.errors import InputError
from monitor.events.fields import LISTS
from monitor.events.names import named_like, printable

_SAMPLE, _MOST_LISTED, _MOST_CANDIDATES = 100, 200, 6
_ASKED = {
    "score": "Which field has the score, where higher means more likely fraud? With only "
    "decisions, or for a regression, answer null and add `decision`, or `prediction` and `actual`.",
    "label": "Which field says whether it was fraud? If labels come apart, answer null.",
    "timestamp": "Which field has the time of the prediction? With null, the Kafka record's time "
    "stands in, and a file has only totals.",
}
_OFFERED = {
    "id": "What labels are joined by, if they come apart.",
    "amount": "The money at stake. For cents, add `multiply: {amount: 0.01}`.",
    "currency": "The currency of the amount. Give the worth of each under `rates`.",
    "decision": "What production did. List its words under `decisions`.",
    "model": "The model's name, if there are several.",
    "version": "The model's build.",
    "entity": "Whose frauds come in bursts, such as the card.",
}
_QUESTIONS = {
    "threshold": "From which score on is an event flagged? If scores run to 1,000, add "
    "`multiply: {score: 0.001}`, and answer 0.2 for 200.",
    "cost.false_negative": "What does a missed fraud cost? A number, or "
    "{fixed: 15, per_amount: 1.0} to add its amount.",
    "cost.false_positive": "What does a false alarm cost?",
    "labels": "Do labels come apart from predictions, as chargebacks do? If not, answer null. If "
    "so, say where, and what silence means: {topics: [chargebacks], unlabelled: unknown}, or for "
    "a folder of files {sources: {chargebacks: {path: FOLDER}}, unlabelled: unknown}. Use "
    "`unlabelled: legit`, with `maturity`, only if every fraud is reported in the end.",
}


def init(config: Config, settings: Sequence[str], files: Sequence[str], target: Path) -> None:
    if target.exists():
        raise InputError(f"{target} is there already. Name another file with --output.")
    found, regression = (_in_files(config, files), False) if files else _on_topics(config)
    source = printable(", ".join(files or config.kafka.topics))
    if not found:
        raise InputError(f"{source} has no events to take fields from.")
    # A regression model's truth is no label of fraud.
    entries = _entries([own for own in found if not (regression and own == config.fields.actual)])
    for key, value in dotted(assigned(settings), _has_plain_keys):
        if is_secret(key):
            print(f"{key} is left out. Give it as MONITOR_{key.upper().replace('.', '__')}.")
            continue
        outer = {own: entry for own, entry in entries.items() if not key.startswith(f"{own}.")}
        entries = outer | {key: (entries.get(key, ("",))[0], json.dumps(value, ensure_ascii=False))}
    text = "\n".join([*_heading(source, found), *_lines(entries), ""])
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}") from None
    questions = [key for key, (_, value) in entries.items() if value == UNANSWERED]
    command = f"report {source}" if files else "check"
    print(f"Wrote {target}, with the {len(found)} paths that {source} has.")
    print(f"Questions to answer there: {', '.join(questions) or 'none'}.")
    print(f"Then: monitor {command} -c {target}")


def _in_files(config: Config, files: Sequence[str]) -> list[str]:
    from monitor.inputs.files.read import fields_in_files

    found = fields_in_files(files, config)
    if any(re.fullmatch(r"-?\d*\.\d+", path) for path in found):
        raise InputError("The file has no header. Name its columns with --set files.columns=A,B,C.")
    return found


def _on_topics(config: Config) -> tuple[list[str], bool]:
    """The paths, and whether some events are a regression model's."""
    from monitor.commands.sampling import decoded, latest
    from monitor.inputs.decoder import Decoder

    found, regression = list[str](), False
    for messages in filter(None, (latest(config, topic, _SAMPLE) for topic in config.kafka.topics)):
        columns, batch = decoded(Decoder(config), messages)
        own = columns.paths(range(columns.rows))
        if all(path.startswith("$") for path in own) and batch.rejects:
            raise InputError(f"No message can be read. {max(batch.rejects, key=len).hint}")
        found += own
        regression |= bool(batch.regression)
    return [*dict.fromkeys(found)], regression


def _entries(found: Sequence[str]) -> dict[str, tuple[str, str | None]]:
    """By key, its comment and its value. One with no value is only offered."""
    entries: dict[str, tuple[str, str | None]] = {}
    for role, comment in (_ASKED | _OFFERED).items():
        alike = [*map(printable, named_like(role, found))]
        if role in found and getattr(Config().fields, role):
            comment += " It is read by this name."
        elif alike:
            comment += f" By their names, perhaps: {', '.join(alike[:_MOST_CANDIDATES])}"
        asked = role in _ASKED and role not in found
        entries[f"fields.{role}"] = comment, UNANSWERED if asked else None
    return entries | {key: (question, UNANSWERED) for key, question in _QUESTIONS.items()}


def _has_plain_keys(section: Mapping[str, Any]) -> bool:
    """Any other is written as one value, in JSON."""
    return bool(section) and all(str(key).isidentifier() for key in section)


def _heading(source: str, found: Sequence[str]) -> Iterator[str]:
    yield f"# Replace each {UNANSWERED} with your answer. Until then, this config is refused."
    yield f"#\n# The paths in {source}. {LISTS}"
    yield from (f"#   {printable(path)}" for path in found[:_MOST_LISTED])
    if len(found) > _MOST_LISTED:
        yield f"#   and {len(found) - _MOST_LISTED} more"


def _lines(entries: Mapping[str, tuple[str, str | None]], indent: str = "") -> Iterator[str]:
    for name in dict.fromkeys(key.partition(".")[0] for key in entries):
        yield from [""] * (not indent)
        prefix = f"{name}."
        if inner := {k.removeprefix(prefix): v for k, v in entries.items() if k.startswith(prefix)}:
            yield f"{indent}{name}:"
            yield from _lines(inner, f"{indent}  ")
            continue
        comment, value = entries[name]
        parts = textwrap.wrap(comment, 90, break_long_words=False, break_on_hyphens=False)
        yield from (f"{indent}# {part}" for part in parts)
        yield f"{indent}{name}: {value}" if value else f"{indent}# {name}: {name}"
