"""The page: one HTML document that needs nothing from the network but its own report."""

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from string import Template

from monitor.alerts.kinds import KINDS, RESOLUTIONS
from monitor.events.reasons import REASONS
from monitor.metrics.binary.decisions import ALONE
from monitor.metrics.figures import Figure
from monitor.metrics.tasks import TASKS
from monitor.outputs import glossary
from monitor.outputs.as_json import Json

LISTED_VALUES = 250
"""So many of a field's worst values are listed."""

_FIRST = (
    "vendor/d3-array.min.js",
    "vendor/d3-time.min.js",
    "dom.js",
    "format.js",
    "headline.js",
    "trend.js",
)
"""These declare what others use as they load."""
_LAST = "app.js"


def render_page(report: Json | None, about: Json | None = None) -> str:
    """Without a report, the page polls `api/report` beside its own address."""
    script, style = _script(), "".join(_asset(f"{own}.css") for own in ("page", "charts", "print"))
    reachable = "'self'" if report is None else "'none'"
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        f"connect-src {reachable}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    data = {"words": _embed(_words()), "report": _embed(report), "about": _embed(about)}
    return Template(_asset("page.html")).substitute(data, policy=policy, style=style, script=script)


@cache
def _script() -> str:
    """All files as one module, so that they share a scope and need no build step."""
    names = {own.name for own in (files(__name__) / "assets").iterdir() if own.name.endswith(".js")}
    return "\n".join(map(_asset, [*_FIRST, *sorted(names - {*_FIRST, _LAST}), _LAST]))


@cache
def _asset(name: str) -> str:
    return (files(__name__) / "assets" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embed(value: Json | None) -> str:
    """With no `<` left, no name can end the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _words() -> Json:
    """Everything that is declared in Python and said on the page."""
    return {
        "figures": {
            task: {name: _declaration(figure) for name, figure in own.catalogue.figures.items()}
            for task, own in TASKS.items()
        },
        "segments": {name: own._asdict() for name, own in glossary.SEGMENT_COLUMNS.items()},
        "decisions": glossary.DECISION_COLUMNS,
        "compared": glossary.COMPARED,
        "without_labels": glossary.WITHOUT_LABELS,
        "alone": ALONE,
        "outcomes": {name: glossary.title(name) for name in ("tp", "fn", "fp", "tn")},
        "alerts": {
            name: {"title": glossary.title(name), "help": kind.meaning}
            for name, kind in KINDS.items()
        },
        "resolutions": RESOLUTIONS,
        "readiness": glossary.READINESS,
        "caveats": glossary.CAVEATS,
        "reasons": REASONS,
        "listed_values": LISTED_VALUES,
    }


def _declaration(figure: Figure) -> Json:
    title, keyed = glossary.title(figure.name), "{" in figure.path
    return {
        "title": title,
        "help": figure.help.replace("`", ""),
        "unit": figure.unit,
        "keyed": keyed,
    }
