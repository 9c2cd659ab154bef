"""The demo's company as files, and what a plain join of them in pandas says."""

from pathlib import Path
from types import SimpleNamespace

import msgspec
import pandas as pd
import pyarrow.parquet as pq
from pyarrow.csv import write_csv
from sklearn.metrics import average_precision_score, roc_auc_score

from monitor.config.settings import OWN
from monitor.demo.producer import export
from monitor.demo.story import Story
from monitor.time import DAY, parse_time
from tests.support.payments import assert_inside

START = parse_time("2026-01-01")


def send(broker, topic, rows, key="id", sent_at=None):
    messages = map(msgspec.json.encode, rows.table.to_pylist())
    keys = list(map(str, rows.table[key].to_pylist()))
    times = rows.time if sent_at is None else sent_at
    broker.produce(topic, messages, keys=keys, times_ms=(times // 1000).tolist())


class Company:
    def __init__(self, config, days, incident_day=59):
        dates = SimpleNamespace(start=START, incident=START + incident_day * DAY)
        self.config, story = config, Story(config, dates)
        self.emitted = story.between(START - 1, START + days * DAY - 1)
        self.events = self.emitted[OWN].table.flatten().to_pandas().dropna(subset="score")
        self.events["truth"] = [own for day in range(days) for own in story.truth(day).fraud]

    def of_days(self, first, end, name=OWN):
        return self.emitted[name].between(*(START + day * DAY - 1 for day in (first, end)))

    def export_history(self, days):
        pq.write_table(self.of_days(0, days).table, "history.parquet")
        write_csv(self.of_days(0, days, "verdicts").table, "verdicts.csv")
        export(self.of_days(0, days, "chargebacks"), Path("chargebacks"))

    def joined(self):
        """With `label`, which is NaN where nobody knows."""
        events = self.events
        if not self.config.labels:
            return events.assign(label=events.label.astype(float))
        verdicts = self.emitted["verdicts"].table.to_pandas().set_index("id").verdict
        files = pd.concat(map(pd.read_csv, sorted(Path("chargebacks").iterdir())))
        status = (
            files[files.reason == 10.4]
            .sort_values("settled_at")
            .groupby("transaction_id")
            .status.last()
        )
        label = events.id.map(status.eq("charged_back") * 1.0)
        label = label.fillna(events.id.map(verdicts.eq("fraud") * 1.0))
        return events.assign(label=label.mask(label.isna() & (events.decision == "approve"), 0.0))

    def hold_against(self, report):
        """Every final window of both models, whole, by segment and by version. Returns the error
        of each estimate that is shown."""
        events, errors = self.joined(), []
        events["euros"] = events.amount * events.currency.map(self.config.rates)
        flags = {
            "champion": events.decision != "approve",
            "challenger": events["shadow.score"] >= 0.2,
        }
        for name, flagged in flags.items():
            model = report["models"][name]
            assert model["doubts"] == []
            for label, window in model["windows"].items():
                period = events.timestamp.between(window["start"], window["end"])
                rows = events.assign(flagged=flagged)[period]
                parts = [(window, rows)]
                for field, values in window["segments"].items():
                    parts += [(own, rows[rows[field] == value]) for value, own in values.items()]
                for own in model["versions"]:
                    if label in own["windows"]:
                        parts.append((own["windows"][label], rows[rows.version == own["version"]]))
                errors += [error for part in parts for error in _compare(*part)]
                if name == "champion" and label == "all":
                    _compare_decisions(window, rows)
        return errors


def _compare(figures, rows):
    cells = {"tp": (1, True), "fp": (0, True), "fn": (1, False), "tn": (0, False)}
    counts = {n: sum((rows.label == a) & (rows.flagged == b)) for n, (a, b) in cells.items()}
    assert {name: figures[name] for name in cells} == counts
    assert figures["events"] == len(rows)
    if (rows.truth & rows.flagged).any():
        true = _truths(rows, rows.flagged)
        assert_inside(figures, true)
        if figures["recall_estimate"] is not None:
            yield abs(figures["recall_estimate"] - true["recall"])


def _compare_decisions(window, rows):
    ranking = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    assert_inside(window, {name: of(rows.truth, rows.score) for name, of in ranking.items()})
    assert_inside(window["model_alone"], _truths(rows, rows.score >= 0.2))
    shown = window["decisions"]
    assert {word: own["events"] for word, own in shown.items()} == dict(
        rows.decision.value_counts()
    )
    approved = rows[rows.decision == "approve"]
    bps = 1e4 * approved.euros[approved.truth].sum() / approved.euros.sum()
    assert abs(shown["approve"]["fraud_bps"] - bps) < 1e-6


def _truths(rows, flagged):
    caught, missed, alarms = rows.truth & flagged, rows.truth & ~flagged, flagged & ~rows.truth
    cost = (
        (15 + rows.euros[missed]).sum() + (8 + 0.03 * rows.euros[alarms]).sum() + 8 * caught.sum()
    )
    return {
        "recall": caught.sum() / rows.truth.sum(),
        "precision": caught.sum() / flagged.sum(),
        "cost": cost,
    }
