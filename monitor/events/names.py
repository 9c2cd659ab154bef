"""Names of fields: which column one means, and which ones to suggest where it means none."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence

from monitor.errors import InputError
from monitor.events.columns import Match
from monitor.events.features.paths import Pattern
from monitor.events.paths import cuts

# Only ever suggested: a field is never read on a guess.
_USUAL_NAMES = {
    "score": r"score|prob|risk|(\b|_)p_",
    "label": r"label|is_?fraud|^fraud$|^class$|target|tru(e|th)|^actual$",
    "id": r"(\b|_)(id|ref|reference)$",
    "timestamp": r"time|(\b|_)(date|ts|at)(\b|_)",
    "decision": r"decision|outcome|action$",
    "version": r"version|build",
    "entity": r"card|account|customer|user",
    "currency": r"currency|ccy",
}


class Spare(str):
    """A field that is read if it is there, and is never the cause of an error."""


def printable(name: str) -> str:
    return name if name.isprintable() and len(name) <= 80 else ascii(name[:80])


def nearest(name: str, found: Sequence[str]) -> str | None:
    by_key = {name_key(other): other for other in found if printable(other) == other}
    close = difflib.get_close_matches(name_key(name), by_key, 1, 0.7)
    return next(iter(named_like(name, by_key.values()) or map(by_key.get, close)), None)


def named_like(name: str, paths: Iterable[str]) -> list[str]:
    """Those that suggest a role or a name: by their last step, or else by any.

    >>> named_like("score", ["risk.model", "risk.riskScore"]), named_like("timestamp", ["sentAt"])
    (['risk.riskScore'], ['sentAt'])
    """
    usual = re.compile(_USUAL_NAMES.get(name, re.escape(name_key(name))))
    spellings = {path: (path, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path)) for path in paths}

    def matching(part: Callable[[str], str]) -> list[str]:
        return [path for path, own in spellings.items() if any(usual.search(part(s)) for s in own)]

    return matching(lambda path: name_key(path).rpartition(".")[2]) or matching(name_key)


def name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def match_names(names: Iterable[str], found: Sequence[str]) -> dict[str, Match]:
    """For each name, the column that it means or leads into, but for case and spaces."""
    keys = [name_key(other) for other in found]
    matched: dict[str, Match] = {}
    for name in names:
        if isinstance(name, Pattern):
            matched |= {other: Match(other) for other in found if name.reaches(other)}
            continue
        for head, rest in reversed(cuts(name)):
            same, key = [other for other in found if other == head], name_key(head)
            same = same or [other for other, its in zip(found, keys, strict=True) if its == key]
            if len(same) > 1 and not isinstance(name, Spare):
                raise InputError(
                    f"There are {len(same)} columns named `{head}`. Rename all but one."
                )
            if len(same) == 1:
                matched[name] = Match(same[0], rest)
                break
    return matched
