"""The Prometheus rules about models. The monitor writes the sentences, and these pass them on."""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml.scalarstring import LiteralScalarString

from monitor.alerts.kinds import KINDS, AlertKind

Rule = dict[str, Any]

WARNINGS = {"flag_rate_shift", "score_shift", "feature_shift", "labels_stopped"}
CAN_BE_PROVISIONAL = {"recall_drop", "cost_rise", "recall_floor", "cost_ceiling"}

_INCIDENT, _STORY = "job:monitor_incident:level", "job:monitor_incident:info"
_ALERT = "job:monitor_alert:level"
_TICKET = f"""\
{_INCIDENT} == 1
# A ticket that has become a page is not resolved. It stays, inhibited, until the incident ends.
or {_INCIDENT} == 2
  and on (namespace, job, model) ALERTS{{alertname="ModelIncident", severity="warning"}}
"""


def model_rules() -> Rule:
    rules = [
        _held(
            _INCIDENT,
            "0 quiet, 1 ticket, 2 page: the highest of any replica.",
            'max without (instance, pod, severity) (2 * monitor_incident{severity="page"} '
            "or monitor_incident)",
        ),
        _held(
            _STORY,
            "The sentence changes, so it is kept out of the alert's labels.",
            "max without (instance, pod) (monitor_incident_info)",
        ),
        _incident("page", f"{_INCIDENT} == 2", "critical"),
        _incident("ticket", LiteralScalarString(_TICKET), "warning"),
        _held(
            _ALERT,
            "0 quiet, 1 provisional, 2 confirmed: the highest of any replica.",
            "max without (instance, pod) "
            "(2 * monitor_alert - monitor_alert_provisional or 2 * monitor_alert)",
        ),
        *(rule for kind in KINDS.values() for rule in _episodes(kind)),
    ]
    return {"name": "monitor-models", "rules": rules}


def _held(name: str, comment: str, query: str) -> Rule:
    expression = f"""\
# {comment}
{query}
# An outage is no recovery. While no replica answers, this is held, for up to a day.
or (
  {name}
  and on (namespace, job) last_over_time(monitor_events_accepted_total[1d])
  unless on (namespace, job) monitor_events_accepted_total
)
"""
    return {"record": name, "expr": LiteralScalarString(expression)}


def _incident(name: str, expression: str, severity: str) -> Rule:
    annotations = {"summary": "{{ $labels.model }}: incident (" + name + ")"}
    annotations |= {key: _label(key, _STORY) for key in ("description", "url", "runbook_url")}
    return _rule("ModelIncident", expression, {"severity": severity}, annotations)


def _episodes(kind: AlertKind) -> Iterator[Rule]:
    """Alertmanager sends these nowhere: their incident speaks for them."""
    name = "Model" + kind.name.title().replace("_", "")
    labels = {"severity": "warning" if kind.name in WARNINGS else "critical"}
    levels = {"> 0": labels}
    if kind.name in CAN_BE_PROVISIONAL:
        levels = {"== 2": labels, "== 1": {"severity": "warning", "provisional": "true"}}
    for condition, own in levels.items():
        note = " (provisional)" if "provisional" in own else ""
        annotations = {
            "summary": "{{ $labels.model }}: " + kind.name.replace("_", " ") + note,
            "description": _label("description", "monitor_alert_info", f",alert='{kind.name}'"),
            "runbook_url": f"docs/runbook.md#{name.lower()}",
        }
        yield _rule(name, f'{_ALERT}{{alert="{kind.name}"}} {condition}', own, annotations)


def _rule(name: str, expression: str, labels: dict[str, str], annotations: dict[str, str]) -> Rule:
    return {
        "alert": name,
        "expr": expression,
        # A restart can take a moment to open the episode again.
        "keep_firing_for": "5m",
        "labels": labels,
        "annotations": annotations,
    }


def _label(name: str, series: str, matchers: str = "") -> Any:
    """A template for a label of the model's series. If replicas differ, a page's comes first."""
    selector = f"{series}{{namespace=%q,job=%q,model=%q{matchers}}}"
    return LiteralScalarString(
        f'{{{{ with printf "{selector}" $labels.namespace $labels.job $labels.model | query -}}}}\n'
        f'{{{{ sortByLabel "severity" . | first | label "{name}" }}}}{{{{ end }}}}'
    )
