import json
import re
from pathlib import Path

import pytest

from tests.support.command import monitor
from tests.support.process import Monitor

ANSWERS = {"threshold": 0.5, "false_negative": 100, "false_positive": 10, "labels": "null"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer(**answers):
    config = Path("monitor.yaml")
    config.write_text(
        re.sub(r"(\w+): \?\?\?", lambda m: f"{m[1]}: {answers[m[1]]}", config.read_text())
    )


def test_from_an_unseen_topic_to_right_figures_in_three_commands(real_broker):
    topic, pairs = real_broker.create_topic(2), [(0.9, 1), (0.3, 1), (0.6, 0), (0.1, 0), (0.7, 1)]
    items = [{"proba": [1 - p, p], "is_fraud": y} for p, y in pairs]
    messages = [{"body": json.dumps({"items": own})} for own in (items[:2], items[2:], [])] * 20
    headers = [[("trace", b"x"), ("served_by", b"gbm")]] * len(messages)
    real_broker.produce(topic, messages, keys=[b"shop-7"] * len(messages), headers=headers)
    address = real_broker.bootstrap_servers

    assert monitor("init", kafka__bootstrap_servers=address, kafka__topics=topic).error is None
    listed = re.findall(r"^#   (\S+)$", Path("monitor.yaml").read_text(), re.M)
    score, label = "body.items[*].proba[1]", "body.items[*].is_fraud"
    assert {score, label, "$key", "$headers.served_by"} <= set(listed)
    answer(score=score, label=label, timestamp="null", **ANSWERS)
    more = {"fields.model": "$headers.served_by", "segments": "$key"}

    assert "Model gbm: 100 events" in monitor("check", "-c", "monitor.yaml", **more).output
    with Monitor("run", "-c", Path("monitor.yaml").absolute(), settings=more) as running:
        running.wait_until_accepted(100)
        running.kill()
        real_broker.produce(topic, messages, keys=[b"shop-7"] * len(messages), headers=headers)
        running.start()
        metrics = running.wait_until_accepted(200)
        model = running.report()["models"]["gbm"]
    counts = metrics.by("outcome", "monitor_confusion", window="all", basis="final")
    assert counts == {"tp": 80, "fn": 40, "fp": 40, "tn": 40}
    assert model["windows"]["all"]["cost"] == 40 * 100 + 40 * 10
    assert "shop-7" in json.dumps(model)


def test_a_file_and_its_questions():
    Path("a.csv").write_text(
        '"at\nx: y",out,label\n2026-03-01,"{""p"": 0.9}",1\n2026-03-01,"{""p"": 0.2}",1\n'
    )
    assert "out.p" not in monitor("init", "a.csv").output
    assert "#   out.p\n" in Path("monitor.yaml").read_text()
    error = monitor("report", "a.csv", "-c", "monitor.yaml", threshold=0.5).error
    assert (
        "fields.score, fields.timestamp, cost.false_negative, cost.false_positive, labels." in error
    )
    answer(score="out.p", timestamp="null", **ANSWERS)
    report = monitor("report", "a.csv", "-c", "monitor.yaml", "--json").json()
    assert report["models"]["default"]["windows"]["all"]["cost"] == 100


def test_it_keeps_settings_but_no_secret_and_overwrites_nothing():
    Path("a.jsonl").write_text('{"score": 0.9, "label": 1, "card": "4111"}')
    given = {"threshold": 0.2, "labels.unlabelled": "unknown", "auth.token": "hunter2"}
    output = monitor("init", "a.jsonl", **given).output
    assert "there: fields.timestamp, cost.false_negative, cost.false_positive." in output
    text = Path("monitor.yaml").read_text()
    assert "threshold: 0.2" in text
    assert not re.search("hunter2|4111", text)
    assert "there already" in monitor("init", "a.jsonl").error
    assert Path("monitor.yaml").read_text() == text


def test_a_row_is_not_taken_for_a_header():
    Path("part").write_text("4111|0.9|t|\n4222|0.2|f|\n")
    assert "files.columns" in monitor("init", "part").error
    assert monitor("init", "part", files__columns="card,p,y").error is None
    assert "#   card\n#   p\n#   y\n" in Path("monitor.yaml").read_text()


def suggested(role):
    text = " ".join(Path("monitor.yaml").read_text().replace("#", "").split())
    before = text.split(" fields: ")[1].split(f" {role}: ")[0]
    return re.findall(r"[^ ,]+", "".join(re.findall(r"perhaps: ([^:]*)$", before)))


def test_fields_are_suggested_by_their_own_words_and_not_by_another_tasks(mock_broker):
    risk = {"modelBuild": "7", "riskScore": 930, "outcome": "REFUSE", "candidate": {"rank": 3}}
    scored = {"meta": {"emittedAt": 1.7e9}, "paymentRef": "p1", "risk": risk, "actual": None}
    topic = mock_broker.create_topic()
    mock_broker.produce(
        topic, [json.dumps(own) for own in (scored, {"prediction": 3, "actual": 4})]
    )
    kafka = {"bootstrap_servers": mock_broker.bootstrap_servers, "options": mock_broker.options}
    monitor("init", kafka__topics=topic, **{f"kafka.{key}": own for key, own in kafka.items()})
    expected = {
        "score": ["risk.riskScore"],
        "label": [],
        "timestamp": ["meta.emittedAt"],
        "id": ["paymentRef"],
        "decision": ["risk.outcome"],
        "version": ["risk.modelBuild"],
    }
    assert {role: suggested(role) for role in expected} == expected
    assert "#   actual\n" in Path("monitor.yaml").read_text()


def test_the_version_can_be_asked_for():
    assert re.fullmatch(r"monitor \d+\.\d+\S*\n", monitor("--version").output)
