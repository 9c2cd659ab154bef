"""Each rule in promtool, with a sample a minute: where it fires, and where it stays quiet."""

import json
import re
from dataclasses import dataclass, field

import pytest

from monitor.alerts.kinds import KINDS
from monitor.cluster import worker
from tests.support.process import ROOT
from tests.support.prometheus import promtool, rules

JOB = {"job": "monitor"}
A, B = 'job="monitor", instance="a"', 'job="monitor", instance="b"'
MODEL = 'gbm "v2" \\ {{ . }}'
WORDS = 'Recall fell for shop = <b>"{{ $value }}" %s \\.'
LINKS = {"url": "http://m/#incident=1", "runbook_url": "http://m/runbook#modelincident"}


@dataclass
class Case:
    alert: str
    story: str
    series: dict
    """Each series' values, in promtool's notation."""
    says: str | None = None
    """The description. None if the alert must be quiet."""
    severity: str = "warning"
    labels: dict = field(default_factory=dict)
    minute: int = 40
    links: dict = field(default_factory=dict)


def both(name, a, b=None, labels=""):
    return {f"{name}{{{A}{labels}}}": a, f"{name}{{{B}{labels}}}": b or a}


def of_alert(kind, replica=A, **gauges):
    labels = f'{replica}, model={json.dumps(MODEL)}, alert="{kind}"'
    words = {"alert_info": f", description={json.dumps(f'{WORDS} {kind}')}"}
    return {f"monitor_{n}{{{labels}{words.get(n, '')}}}": v for n, v in gauges.items()}


def episode(kind, replica=A, provisional=0, values="0x10 1x30"):
    return of_alert(
        kind,
        replica,
        alert=values,
        alert_provisional=f"_x10 {provisional}x30",
        alert_info="_x10 1x30",
    )


def about(kind, story, series, says=None, severity="critical", minute=40, **labels):
    name = "Model" + kind.title().replace("_", "")
    labels |= {"model": MODEL, "alert": kind}
    return Case(name, story, series, says, severity, labels, minute)


def model_cases():
    words = {kind: f"{WORDS} {kind}" for kind in KINDS}
    for kind in KINDS:
        pages = kind not in ("flag_rate_shift", "score_shift", "feature_shift", "labels_stopped")
        replicas = episode(kind) | episode(kind, B)
        yield about(kind, "once for two", replicas, words[kind], "critical" if pages else "warning")
        other = "cost_rise" if kind == "recall_drop" else "recall_drop"
        yield about(kind, "another fires", of_alert(kind, alert="0x40") | episode(other))
    for kind in ("recall_drop", "cost_rise", "recall_floor", "cost_ceiling"):
        early = episode(kind, provisional=1)
        yield about(kind, "provisional", early, words[kind], "warning", provisional="true")


def episode_cases():
    kind, unknown = "recall_drop", ""
    elsewhere = of_alert(kind, 'job="monitor-staging", instance="0"', alert_info="1x40")
    yield about(kind, "no one else's figures", of_alert(kind, alert="1x40") | elsewhere, unknown)
    answers, outage = f"monitor_events_accepted_total{{{A}}}", "1x10 stale"
    down = of_alert(kind, alert=outage) | {answers: outage}
    yield about(kind, "held through an outage", down, unknown, minute=120)
    yield about(kind, "removed", of_alert(kind, alert=outage) | {answers: "1x40"})
    yield about(kind, "a 0 after a restart", of_alert(kind, alert="1x38 0 0"), unknown)
    yield about(kind, "recovered", of_alert(kind, alert="1x30 0x10"))


def incident(severity, values, says=WORDS, replica=A):
    labels = f'{replica}, model={json.dumps(MODEL)}, severity="{severity}"'
    more = "".join(f", {k}={json.dumps(v)}" for k, v in (LINKS | {"description": says}).items())
    info = re.sub(r"\b0x(\d+)", lambda zeros: f"stale _x{zeros[1]}", values)
    return {
        f"monitor_incident{{{labels}}}": values,
        f"monitor_incident_info{{{labels}{more}}}": info,
    }


def incident_cases():
    def case(story, series, severity=None, minute=40):
        labels = {"model": MODEL}
        return Case(
            "ModelIncident", story, series, severity and WORDS, severity, labels, minute, LINKS
        )

    page, quiet = incident("page", "0x10 1x30"), incident("ticket", "0x40")
    yield case("once for two", page | quiet | incident("page", "1x40", replica=B), "critical")
    yield case("a ticket", incident("page", "0x40") | incident("ticket", "1x40"), "warning")
    yield case("a replica lags", page | incident("ticket", "0x20 1x20", "Old.", B), "critical")
    elsewhere = incident("page", "1x40", "Other.", 'job="monitor-staging", instance="0"')
    others = {name: values for name, values in elsewhere.items() if "_info" in name}
    yield case("no one else's words", others | page, "critical")
    answers, outage = f"monitor_events_accepted_total{{{A}}}", "1x10 stale"
    down = incident("page", outage) | {answers: outage}
    yield case("held through an outage, with its words", down, "critical", minute=120)
    yield case("a 0 after a restart", incident("page", "1x38 0x1"), "critical")
    yield case("resolved", incident("page", "1x30 0x10") | quiet)


def test_new_words_and_an_escalation_interrupt_no_alert(tmp_path):
    series = incident("ticket", "1x9 0x50") | incident("page", "0x9 1x9 0x40", "First.")
    series |= incident("page", "0x19 1x19 0x20", "Second.")
    series |= {name: "0x9 1x29 0x20" for name in series if re.match(r'\w+t\{.*"page"', name)}
    minutes = 'sum by (severity) (count_over_time(ALERTS{alertname="ModelIncident"}[2h]))'
    starts = 'sum by (severity) (changes(ALERTS_FOR_STATE{alertname="ModelIncident"}[2h]))'

    def check(expression, **values):
        samples = [{"labels": f'{{severity="{k}"}}', "value": v} for k, v in values.items()]
        return {"expr": expression, "eval_time": "60m", "exp_samples": samples}

    # Both end together, 5 minutes after the incident.
    checks = [check(minutes, warning=45, critical=35), check(starts, warning=0, critical=0)]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    run_suite(
        "ModelIncident",
        [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}],
        tmp_path,
    )


def process_cases():
    down = "No replica of monitor has answered a scrape for 5 minutes."
    yield Case("MonitorDown", "both", both("up", "1x10 0x30"), down, "critical")
    yield Case("MonitorDown", "no target", {}, down, "critical")
    yield Case("MonitorDown", "one of two", both("up", "0x40", "1x40"))
    yield Case("MonitorDown", "a restart", both("up", "1x37 0 0 0"))

    alert, a = "MonitorReplicaDown", {"instance": "a"}
    says = "a has been down or cut off from Kafka for 15 minutes. Another replica is working."
    cut_off = both("up", "1x40") | both("monitor_kafka_reachable", "0x40", "1x40")
    yield Case(alert, "down", both("up", "0x40", "1x40"), says, labels=a)
    yield Case(alert, "cut off", cut_off, says, labels=a)
    yield Case(alert, "both", both("up", "0x40"))

    alert, start = "MonitorRestarting", "process_start_time_seconds"
    loop = both(start, "0x29 1 2 3 4 5x6", "0x40")
    yield Case(alert, "a loop", loop, "a has restarted 5 times in 30 minutes.", labels=a)
    yield Case(alert, "a rollout", both(start, "0x29 1x10"))

    alert, taken = "MonitorStuck", "monitor_snapshot_timestamp_seconds"
    says = "The figures were last computed 40m 0s ago."
    yield Case(alert, "both", both(taken, "0x40"), says, "critical")
    yield Case(alert, "one of two", both(taken, "0x40", "0+60x40"))

    alert, saved = "MonitorStateNotSaved", "monitor_state_saved_timestamp_seconds"
    size = both("monitor_state_size_bytes", "2048x40")
    says = "a has not saved for at least 10 minutes. Its state takes 2kiB."
    yield Case(alert, "no more", size | both(saved, "0x40", "0+60x40"), says, labels=a)
    yield Case(alert, "never", size | both(saved, "_x40", "0+60x40"), says, labels=a)
    yield Case(alert, "saving", size | both(saved, "0+60x40"))

    alert, model = "MonitorModelRefused", ', model="m"'
    says = "The figures of m would mislead. The monitor's log says why."
    refused = both("monitor_model_refused", "1x40", labels=model)
    yield Case(alert, "refused", refused, says, labels={"model": "m"})
    yield Case(alert, "shown", both("monitor_model_refused", "0x40", labels=model))


def stream_cases():
    alert, clock = "MonitorStale", "monitor_clock_timestamp_seconds"
    accepted = "monitor_events_accepted_total"
    empty = both(accepted, "0x40") | both("monitor_snapshot_timestamp_seconds", "0+60x40")
    says = "The latest prediction is 40m 0s old."
    yield Case(alert, "silence", both(clock, "0x40"), says, "critical")
    yield Case(alert, "nothing yet", empty, "No prediction has been accepted yet.", "critical")
    yield Case(alert, "live", both(clock, "0+60x40"))
    yield Case(alert, "weeks behind, and moving", both(clock, "-3000000+60x40"))

    alert, partition = "MonitorLagging", ', topic="t", partition="0"'
    lag = both("monitor_kafka_lag", "50000x40", labels=partition)
    says = "50k offsets are waiting, which is more than 5 minutes of work."
    yield Case(alert, "slow", lag | both(accepted, "0+100x40"), says)
    yield Case(alert, "seconds of a fast stream", lag | both(accepted, "0+1000000x40"))

    def rejects(reason, values, counted="0+9800x40"):
        rejected = both("monitor_events_rejected_total", values, labels=f', reason="{reason}"')
        return rejected | both(accepted, counted)

    alert = "MonitorRejectsRising"
    says = "2% of the last 15 minutes' events were rejected as bad_label."
    yield Case(
        alert, "some", rejects("bad_label", "0+200x40"), says, labels={"reason": "bad_label"}
    )
    says = "100% of the last 15 minutes' events were rejected as bad_id."
    yield Case(alert, "all", rejects("bad_id", "0+5x40", "7x40"), says, labels={"reason": "bad_id"})
    yield Case(alert, "a trickle", rejects("bad_label", "0+2x40"))
    yield Case(alert, "tombstones", rejects("tombstone", "0+5000x40"))
    yield Case(alert, "back to a save", rejects("bad_label", "9000x29 8999 9000x9"))


def kafka_cases():
    alert, reachable = "MonitorBrokerUnreachable", "monitor_kafka_reachable"
    says = "No broker has answered monitor for 5 minutes."
    yield Case(alert, "both", both(reachable, "1x10 0x30"), says, "critical")
    yield Case(alert, "a missing sample", both(reachable, "0x38 stale stale"), says, "critical")
    yield Case(alert, "one of two", both(reachable, "0x40", "1x40"))

    alert, missing = "MonitorTopicMissing", "monitor_kafka_missing_topics"
    says = "Configured topics that do not exist or may not be read: 1."
    yield Case(alert, "missing", both(missing, "1x40"), says, "critical")
    yield Case(alert, "created soon", both(missing, "1x3 0x37"), minute=6)

    alert, reachable = "MonitorRegistryUnreachable", "monitor_schema_registry_reachable"
    says = "Intake has waited for the schema registry for 5 minutes."
    yield Case(alert, "down", both(reachable, "1x10 0x30"), says, "critical")
    yield Case(alert, "a restart", both(reachable, "1x37 0 0 0"))

    alert, source = "MonitorLabelSourceUnreadable", {"source": "chargebacks"}
    says = "Final figures wait for chargebacks. The page and the log name the cause."
    faults = "monitor_label_source_faults"
    ruined = both(faults, "0x10 1x30", labels=', source="chargebacks"')
    yield Case(alert, "ruined", ruined, says, labels=source)
    yield Case(alert, "half written", both(faults, "0x30 1x10", labels=', source="chargebacks"'))

    alert, reachable = "MonitorLedgerUnreachable", "monitor_ledger_reachable"
    says = "Nothing is lost, but labels and alerts may wait for it. The log names the cause."
    yield Case(alert, "away", both(reachable, "1x10 0x30"), says)
    yield Case(alert, "a short outage", both(reachable, "1x30 0x10"))

    for alert, counter, says in (
        (
            "MonitorOffsetsLost",
            "kafka_skipped_offsets",
            "3 offsets have been lost since the monitor started.",
        ),
        ("MonitorTopicReset", "kafka_resets", "Resets since the monitor started: 3."),
        (
            "MonitorDeadLettersFailing",
            "dead_letters_failed",
            "Rejects not copied since the monitor started: 3.",
        ),
    ):
        name = f"monitor_{counter}_total"
        yield Case(alert, "from the first sample", both(name, "3x40"), says)
        yield Case(alert, "more", both(name, "1x100 3x20"), says, minute=120)
        yield Case(alert, "long ago", both(name, "3x120"), minute=120)
        yield Case(alert, "none", both(name, "0x40"))


def loss_cases():
    def counted(name, values, accepted="0+1000x120", labels=""):
        own = both(f"monitor_{name}_total", values, labels=labels)
        return own | both("monitor_events_accepted_total", accepted)

    alert, field = "MonitorValuesUnreadable", ', field="amount"'
    says = "5% of the last 15 minutes' events count without their amount."
    unreadable = counted("bad_values", "0+50x40", labels=field)
    yield Case(alert, "some", unreadable, says, labels={"field": "amount"})
    yield Case(alert, "one", counted("bad_values", "0x20 1x20", "0+1x40", field))

    alert, skipping = "MonitorEventsSkipped", counted("events_skipped", "0+100x120", "7x120")
    says = "For an hour, most events have been skipped as counted: 1.5k in the last 15 minutes."
    backlog = both("monitor_kafka_lag", "50000x120", labels=', topic="t", partition="0"')
    yield Case(alert, "live events", skipping, says, minute=90)
    yield Case(alert, "a long overlap", skipping | backlog, minute=90)
    yield Case(
        alert, "a short overlap", counted("events_skipped", "0+90000x20 1800000x70"), minute=65
    )
    yield Case(alert, "stragglers", counted("events_skipped", "0+10x120"), minute=90)
    yield Case(alert, "idle", counted("events_skipped", "5x120", "7x120"), minute=90)

    alert = "MonitorPredictionsExpired"
    says = "In 15 minutes, 300 predictions were older than the ledger's retention."
    yield Case(alert, "many", counted("predictions_expired", "0+20x40"), says)
    yield Case(alert, "a stray", counted("predictions_expired", "0x20 1x20"))

    alert, clock = "MonitorPartitionStalled", both("monitor_clock_timestamp_seconds", "0+60x40")
    watermark = "monitor_watermark_timestamp_seconds"
    says = "A partition stands still, 40m 0s behind the others."
    yield Case(alert, "stalled", clock | both(watermark, "0x40"), says)
    yield Case(alert, "catching up", clock | both(watermark, "-90000+600x40"))
    yield Case(
        alert, "idle", both("monitor_clock_timestamp_seconds", "0x40") | both(watermark, "0x40")
    )


def label_cases():
    alert, doubt = "MonitorDoubt", ', model="m", reason="misses_stopped"'
    says = (
        "Figures of m are withheld: misses_stopped. The monitor's page gives the evidence, and the "
        "setting that would settle it."
    )
    labels = {"model": "m", "reason": "misses_stopped"}
    yield Case(
        alert, "stands", both("monitor_doubt", "0x10 1x30", labels=doubt), says, labels=labels
    )
    yield Case(alert, "for a moment", both("monitor_doubt", "0x30 1x5 0x5", labels=doubt))

    def feed(unmatched, final="1x1600"):
        """10 labels a minute, after 100,000."""
        window = f'monitor_events{{{A}, model="m", window="all", basis="final"}}'
        received = {f"monitor_labels_received_total{{{A}}}": "100000+10x1600"}
        return received | {f"monitor_labels_unmatched{{{A}}}": unmatched, window: final}

    alert, says = "MonitorLabelsUnmatched", "40% of the last day's labels match no prediction."
    yield Case(alert, "ids have changed", feed("5000+4x1600"), says, minute=1510)
    yield Case(alert, "as many as ever", feed("40000+4x1600"), minute=1510)
    yield Case(alert, "nothing is mature", feed("5000+4x1600", final="_"), minute=1510)

    def behind(days, maturity, step=0):
        watermark = both("monitor_label_watermark_timestamp_seconds", f"{-days * 86400}+{step}x90")
        settings = both("monitor_maturity_seconds", f"{maturity * 86400}x90")
        return both("monitor_clock_timestamp_seconds", "0x90") | watermark | settings

    alert, says = "MonitorLabelsBehind", "Labels are 9d 0h 0m 0s behind the predictions."
    yield Case(alert, "a silent feed", behind(9, maturity=7), says, minute=90)
    yield Case(alert, "weekly", behind(7, maturity=1), minute=90)
    yield Case(alert, "monthly", behind(31, maturity=60), minute=90)
    yield Case(alert, "a backlog", behind(90, maturity=7, step=3600), minute=90)


def worker_cases():
    alert, ready, a = "MonitorWorkerNotReady", "monitor_worker_ready", {"instance": "a"}
    says = "a has not been ready for 15 minutes."
    yield Case(alert, "paused", both(ready, "0x40", "1x40"), says, labels=a)
    yield Case(alert, "a rebalance", both(ready, "1x37 0 0 0"))

    alert, says = "MonitorWorkerFailing", "a has started over 15 times in 15 minutes."
    for kind, other in ("failures", "fenced"), ("fenced", "failures"):
        name, none = f"monitor_worker_{kind}_total", both(f"monitor_worker_{other}_total", "0x40")
        yield Case(alert, kind, none | both(name, "0+1x40", "0x40"), says, labels=a)
        yield Case(alert, f"{kind} in a rollout", none | both(name, "0x15 1 4 9x22"))

    def deltas(outcome, values):
        applied = both("monitor_deltas_total", "0+30x60", labels=', outcome="applied"')
        return applied | both("monitor_deltas_total", values, labels=f', outcome="{outcome}"')

    alert = "MonitorDeltasUnused"
    for outcome in ("settings", "unreadable"):
        says = f"25% of the last 15 minutes' deltas could not be merged: {outcome}."
        yield Case(alert, outcome, deltas(outcome, "0+10x60"), says, labels={"outcome": outcome})
    yield Case(alert, "a rollout", deltas("format", "0+30x10 300x30"))
    yield Case(alert, "after a backfill", deltas("backfilled", "0+30x60"))


CASES = [*incident_cases(), *model_cases(), *episode_cases(), *process_cases(), *stream_cases()]
CASES += [*kafka_cases(), *loss_cases(), *label_cases(), *worker_cases()]
ALERTS = {(r["alert"], r["labels"]["severity"]): r for r in rules() if "alert" in r}


def expected(case):
    if case.says is None:
        return []
    annotations = dict(ALERTS[case.alert, case.severity]["annotations"], description=case.says)
    annotations |= case.links
    annotations["summary"] = annotations["summary"].replace("{{ $labels.model }}", MODEL)
    labels = JOB | case.labels | {"severity": case.severity}
    return [{"exp_labels": labels, "exp_annotations": annotations}]


@pytest.mark.parametrize("alert", sorted({case.alert for case in CASES}))
def test_fires_and_stays_quiet(alert, tmp_path):
    tests = [
        {
            "name": case.story,
            "interval": "1m",
            "input_series": [{"series": s, "values": v} for s, v in case.series.items()],
            "alert_rule_test": [
                {"eval_time": f"{case.minute}m", "alertname": alert, "exp_alerts": expected(case)}
            ],
        }
        for case in CASES
        if case.alert == alert
    ]
    run_suite(alert, tests, tmp_path)


def run_suite(alert, tests, tmp_path):
    own = [rule for rule in rules() if rule.get("alert", alert) == alert]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": alert, "rules": own}]}))
    suite = {"rule_files": ["rules.yml"], "evaluation_interval": "1m", "tests": tests}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "suite.yml")


def test_every_rule_has_both_kinds_of_case():
    assert {(case.alert, case.severity) for case in CASES if case.says is not None} == set(ALERTS)
    assert {case.alert for case in CASES if case.says is None} == {alert for alert, _ in ALERTS}


NO_SIGN_OF_LOSS = {
    # Settings, and figures that the monitor's own alerts judge.
    *("model_info", "threshold", "price", "score_psi", "label_coverage", "label_delay"),
    *("detector_state", "alert_segment_info", "alert_info", "feature_broken"),
    *("incident_extra_cost", "incident_opened_timestamp_seconds"),
    "label_source_delay",
    "predictions_repeated_total",  # They count once.
    "detail_shed",  # The report has it, and no rule needs it.
    "worker_partitions",  # A worker with none stands by.
    *("worker_messages_total", "worker_delta_bytes_total"),
}


def test_every_series_has_a_rule_or_is_no_sign_of_loss_and_every_rule_its_series():
    source = "\n".join(path.read_text() for path in (ROOT / "monitor").rglob("*.py"))
    served = set(re.findall(r'(?:families\.|\s)add\(\s*"(\w+)",', source))
    served |= {f"worker_{name}_total" for name in worker._COUNTERS}
    expressions = " ".join(rule["expr"] for rule in rules())
    watched = set(re.findall(r"(?<!:)monitor_(\w+)", expressions))
    assert served - watched == NO_SIGN_OF_LOSS
    named_elsewhere = {"alert_provisional", "events", "label_source_faults"}
    assert watched - served == named_elsewhere


def test_every_rule_links_to_its_section_of_the_runbook():
    for (alert, _), rule in ALERTS.items():
        if alert == "ModelIncident":
            continue  # The monitor gives its link, which the end-to-end test follows.
        page, anchor = rule["annotations"]["runbook_url"].split("#")
        assert anchor == alert.lower()
        assert re.search(rf"^#+ {alert}$", (ROOT / page).read_text(), re.MULTILINE), alert
