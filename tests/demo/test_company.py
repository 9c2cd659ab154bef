"""The demo's company, whose truth is known, through the commands that a real one would use."""

import shutil
from pathlib import Path

import pytest

from monitor.commands.demo import SETTINGS
from monitor.config.load import load_config
from monitor.demo.producer import export
from monitor.time import MINUTE, SECOND, parse_time
from tests.support.command import monitor
from tests.support.company import Company, send
from tests.support.process import Monitor
from tests.support.streams import assert_same

BACKFILLED, KILLED, INCIDENT, END = 18, 21, 23, 59
"""Days. The last final week lies within the incident."""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_backfill_to_a_topic_and_a_folder_through_a_kill(real_broker, tmp_path):
    company = Company(load_config(SETTINGS, []), END, INCIDENT)
    predictions, verdicts = real_broker.create_topic(3), real_broker.create_topic()
    places = {
        "kafka.bootstrap_servers": real_broker.bootstrap_servers,
        "kafka.topics": predictions,
        "labels.sources.verdicts.topics": verdicts,
        "labels.sources.chargebacks.path": tmp_path / "chargebacks",
        "state_dir": tmp_path / "state",
    }

    def live(first, end):
        export(company.of_days(first, end, "chargebacks"), Path("chargebacks"))
        send(real_broker, verdicts, company.of_days(first, end, "verdicts"))
        send(real_broker, predictions, company.of_days(first, end))

    def wait_for(day):
        last = company.of_days(0, day).time[-1]
        service.wait_until(
            lambda: (
                (service.metrics().value("monitor_watermark_timestamp_seconds") or 0) * SECOND
                > last - MINUTE
            )
        )
        last = company.of_days(0, day, "verdicts").time[-1]
        service.wait_until(lambda: parse_time(service.report()["labels"]["complete_until"]) >= last)

    def command(*arguments):
        return monitor(*arguments, "-c", SETTINGS, **places)

    company.export_history(BACKFILLED)
    assert command("backfill", "history.parquet", "--labels", "verdicts=verdicts.csv").error is None
    live(BACKFILLED - 2, BACKFILLED + 1)  # The topics reach back into the export.
    with Monitor("run", "-c", SETTINGS, settings=places) as service:
        wait_for(BACKFILLED + 1)
        live(BACKFILLED + 1, KILLED)
        service.kill()
        shutil.copy(min(Path("chargebacks").iterdir()), "chargebacks/sent-again.csv")
        live(KILLED, END)
        service.start()
        wait_for(END)
        assert service.terminate() == 0

    report = command("report", "--json").json()
    assert report["events"]["rejected"] == report["labels"]["unmatched"] == 0
    assert report["models"]["champion"]["windows"]["all"]["end"] > "2026-01-30"
    errors = company.hold_against(report)
    assert len(errors) > 5
    assert max(errors) < 0.03
    assert report["models"]["champion"]["windows"]["7d"]["recall_estimate"] is None
    assert "labels_stopped" not in {episode["alert"] for episode in report["alerts"]}

    assert command("rebuild").error is None
    rebuilt = command("report", "--json").json()
    for again, episode in zip(rebuilt["alerts"], report["alerts"], strict=True):
        for key in "model", "alert", "opened", "resolved", "segment":
            assert again[key] == episode[key]
        cost = episode["extra_cost"]
        assert again["extra_cost"] == (cost and pytest.approx(cost, rel=1e-6))
    told = {"alerts": None, "incidents": None}
    assert_same(rebuilt | told, report | told)
