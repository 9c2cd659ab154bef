"""A Prometheus rule for each of the monitor's alerts, in that alert's own words."""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml.scalarstring import LiteralScalarString

from monitor.alerts.kinds import KINDS, Kind

NEVER_PAGE = {"flag_rate_shift", "score_shift", "labels_stopped"}
"""These say that something has changed, not that the model is worse."""
CAN_BE_PROVISIONAL = {"recall_drop", "cost_rise", "recall_floor", "cost_ceiling"}

_LEVEL = "job:monitor_alert:level"
_LEVEL_QUERY = f"""\
# 0 quiet, 1 provisional, 2 confirmed: the highest of any replica.
max without (instance, pod) (2 * monitor_alert - monitor_alert_provisional or 2 * monitor_alert)
# An outage is no recovery. While no replica answers, the level is held, for up to a day.
or (
  {_LEVEL}
  and ignoring (instance, pod, model, alert) last_over_time(monitor_events_accepted_total[1d])
  unless ignoring (instance, pod, model, alert) monitor_events_accepted_total
)
"""
_SELECTOR = """\
{{- $of := "" }}{{ range $k, $v := $labels }}{{ if ne $k "__name__" }}
{{- $of = printf "%s%s=%q," $of $k $v }}{{ end }}{{ end -}}
"""
"""Puts the alert's labels into `$of`, quoted, since a model's name can hold anything."""
_FORMATS = {"share": "humanizePercentage", "seconds": "humanizeDuration"}


def model_rules() -> dict[str, Any]:
    level = {"record": _LEVEL, "expr": LiteralScalarString(_LEVEL_QUERY)}
    alerts = (rule for kind in KINDS.values() for rule in _rules(kind))
    return {"name": "monitor-models", "rules": [level, *alerts]}


def _rules(kind: Kind) -> Iterator[dict[str, Any]]:
    severity = "warning" if kind.name in NEVER_PAGE else "critical"
    if kind.name in CAN_BE_PROVISIONAL:
        yield _rule(kind, "== 2", {"severity": severity})
        yield _rule(kind, "== 1", {"severity": "warning", "provisional": "true"})
    else:
        yield _rule(kind, "> 0", {"severity": severity})


def _rule(kind: Kind, condition: str, labels: dict[str, str]) -> dict[str, Any]:
    name = "Model" + kind.name.title().replace("_", "")
    note = " (provisional)" if "provisional" in labels else ""
    return {
        "alert": name,
        "expr": f'{_LEVEL}{{alert="{kind.name}"}} {condition}',
        # A restart can take a moment to open the episode again.
        "keep_firing_for": "5m",
        "labels": labels,
        "annotations": {
            "summary": "{{ $labels.model }}: " + kind.name.replace("_", " ") + note,
            "description": LiteralScalarString(_description(kind)),
            "runbook_url": f"docs/runbook.md#{name.lower()}",
        },
    }


def _description(kind: Kind) -> str:
    number = "{{ value . | " + _FORMATS.get(kind.unit, 'printf "%.4g"') + " }}"
    figures = {name: _figure(name, number, "unknown") for name in ("baseline", "current")}
    segment = ' for {{ label "field" . }} = {{ label "value" . }}'
    start = ', starting about {{ (value . | toTime).Format "2006-01-02 15:04 UTC" }}'
    cost = '{{ if gt (value .) 0.0 }} Extra cost: {{ value . | printf "%.0f" }}.{{ end }}'
    return (
        _SELECTOR
        + kind.wording.format(**figures)
        + _figure("segment_info", segment)
        + _figure("change_start_timestamp_seconds", start)
        + "."
        + _figure("extra_cost", cost)
    )


def _figure(gauge: str, text: str, otherwise: str = "") -> str:
    """`text`, of the first replica that has the gauge. Line breaks in an action print nothing."""
    query = f'printf "monitor_alert_{gauge}{{%s}}" $of | query'
    first = '{{ with sortByLabel "instance" . | first }}' + text + "{{ end }}"
    other = "{{ else }}" + otherwise if otherwise else ""
    return "{{ with\n  " + query + "\n}}" + first + other + "{{ end }}"
