import subprocess
import sys

import pytest

from monitor.commands.check import check
from monitor.config.settings import Config
from monitor.errors import InputError
from tests.support.process import ROOT
from tests.support.programs import free_port
from tests.support.registry import Registry, avro, avro_record
from tests.support.sample_reports import CONFIDENCE
from tests.support.streams import START


def topic_with(broker, values):
    topic = broker.create_topic()
    broker.produce(topic, values, partition=0)
    return topic


def shown_by(capsys, **settings):
    check(Config(**settings))
    return " ".join(capsys.readouterr().out.split())


def test_it_shows_the_reading_and_likely_mistakes(broker, capsys):
    event = {
        "score": 0.125,
        "label": None,
        "model": "\x1b[2J[bold]",
        "cuntry": "DE",
        "pan": "4111x",
    }
    topic = topic_with(broker, [event, event, b"nonsense"])
    check(Config(kafka=broker.settings(topic), segments=["country"]))
    shown = " ".join(capsys.readouterr().out.split())
    for words in (
        r"Model \x1b[2J[bold]: 2 events",
        "1 rejected: invalid_json",
        "0.125 no unlabelled",
        "No event has a value in `label`",
        "Nothing is flagged",
        "times are those of the Kafka records",
        "--set segments=cuntry",
        "Costs not set, so assumed",
    ):
        assert words in shown
    assert "\x1b" not in shown
    assert "4111x" not in shown


def test_label_ids_of_another_form(broker, capsys):
    topic = topic_with(broker, [{"score": 0.9, "id": "tx-17"}])
    labels = {"topics": topic_with(broker, [{"id": 17, "label": 1}]), "unlabelled": "unknown"}
    check(Config(kafka=broker.settings(topic), labels=labels))
    assert "Ids of labels look like NUMBER" in capsys.readouterr().out


def test_no_usable_message_names_the_fix(broker):
    with Registry() as registry:
        write = registry.writer(avro(avro_record(p_fraud="double", label="int")))
        topic = topic_with(broker, [write({"p_fraud": 0.5, "label": 1})[0]])
        with pytest.raises(InputError, match=r"--set fields\.score=p_fraud"):
            check(Config(kafka=broker.settings(topic, schema_registry={"url": registry.url})))
        wrong = {"url": registry.url + "/api"}
        with pytest.raises(InputError, match=r"check kafka\.schema_registry\.url"):
            check(Config(kafka=broker.settings(topic, schema_registry=wrong)))


def test_a_missing_topic_and_an_empty_one(real_broker):
    topic = real_broker.create_topic()
    with pytest.raises(InputError, match=f"nearest names are {topic}"):
        check(Config(kafka=real_broker.settings(topic[1:])))
    with pytest.raises(InputError, match="There is no prediction"):
        check(Config(kafka=real_broker.settings(topic)))


def test_a_broker_that_is_down_exits_2(tmp_path):
    settings = [f"kafka.bootstrap_servers=127.0.0.1:{free_port()}", f"state_dir={tmp_path}/state"]
    command = [sys.executable, "-m", "monitor", "check", *(f"--set={s}" for s in settings)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 2
    assert "the connection was refused" in result.stderr
    assert "Name the brokers" in result.stderr
    assert not any(tmp_path.iterdir())


def test_scores_on_another_scale(broker, capsys):
    events = [{"score": score, "label": int(score > 950)} for score in range(0, 1000, 10)]
    kafka = broker.settings(topic_with(broker, events))
    with pytest.raises(InputError, match=r"99 of 100 events were rejected.*score_scale"):
        check(Config(kafka=kafka))
    shown = shown_by(capsys, kafka=kafka, score_scale="raw", threshold=0.5)
    assert "Mean score: 495.000. Flag rate: 0.990." in shown
    assert "99.0% is flagged by default" in shown
    assert "is flagged by" not in shown_by(capsys, kafka=kafka, score_scale="raw", threshold=900)


def test_tombstones_are_no_fault_and_labels_without_fraud_get_a_note(broker, capsys):
    topic = topic_with(broker, [{"score": 0.1, "label": 0}] * 200 + [None] * 300)
    assert "None of 200 labels is fraud" in shown_by(capsys, kafka=broker.settings(topic))


def test_a_misspelt_class(broker):
    events = [{"score": 0.1, "label": label} for label in ["ok"] * 9 + ["Fraud", "odd"]]
    settings = {"kafka": broker.settings(topic_with(broker, events)), "negative_label": "ok"}
    with pytest.raises(InputError, match=r"No label is `fraudulent`.*positive_label=NAME"):
        check(Config(**settings, positive_label="fraudulent"))
    check(Config(**settings, positive_label="fraud"))


def test_it_fails_on_the_engines_doubts(broker):
    columns = zip(*CONFIDENCE.values(), strict=True)
    topic = topic_with(broker, [dict(zip(CONFIDENCE, row, strict=True)) for row in columns])
    with pytest.raises(InputError, match=r"scores_contradicted.*--set fields\.score=NAME"):
        check(Config(kafka=broker.settings(topic)))


def test_the_end_of_a_long_topic_is_not_held_against_older_labels(broker, monkeypatch):
    monkeypatch.setattr("monitor.commands.check.SAMPLE", 100)
    events = [{"id": n, "score": n % 10 / 12, "timestamp": START + 3600 * n} for n in range(300)]
    labels = [{"id": n, "label": 1, "timestamp": START + 3600 * 300} for n in range(50)]
    feed = {"unlabelled": "legit", "flagged": "allowed", "topics": topic_with(broker, labels)}
    config = Config(kafka=broker.settings(topic_with(broker, events)), labels=feed, maturity="1d")
    check(config)
    broker.produce(feed["topics"], [{"id": 1, "label": "lost"}] * 10, partition=0)
    with pytest.raises(InputError, match="10 of its 60 rows cannot be read"):
        check(config)


def test_decision_words(broker, capsys):
    words = ["APPROVE"] * 5 + ["DECLINE"] * 2 + ["REVIEW"]
    kafka = broker.settings(topic_with(broker, [{"decision": w, "label": 0} for w in words]))
    shown = shown_by(capsys, kafka=kafka, flagged_values="DECLINED,REVIEW")
    assert "approve 5 not flagged decline 2 not flagged review 1 flagged" in shown
    assert "`DECLINED` is in flagged_values" in shown
    assert "`REVIEW` is in" not in shown


@pytest.mark.parametrize("apart", [True, False])
def test_a_label_with_a_likelier_id_and_no_time(broker, capsys, apart):
    events = [{"score": 0.1, "id": f"t{n}", "timestamp": "2026-03-01T10:00:00Z"} for n in (17, 18)]
    label = {"id": "c7", "txn": "t42", "label": 1, "at": "2026-03-02T10:00:00Z", "eur": 1.5}
    kafka = broker.settings(topic_with(broker, events if apart else [*events, label]))
    labels = {"unlabelled": "unknown", "topics": [topic_with(broker, [label])] if apart else []}
    shown = shown_by(capsys, kafka=kafka, labels=labels)
    assert "--set labels.fields.id=txn" in shown
    assert "--set labels.fields.timestamp=NAME" in shown
    assert "t42" not in shown
    labels["fields"] = {"id": "txn", "timestamp": "at"}
    assert "labels.fields" not in shown_by(capsys, kafka=kafka, labels=labels)


def test_what_will_be_written_to(real_broker, tmp_path):
    topic = topic_with(real_broker, [{"score": 0.1, "label": 0}])
    (tmp_path / "file").touch()

    def config(dead, deltas, state):
        kafka = real_broker.settings(topic, dead_letter_topic=dead)
        places = {"state_dir": tmp_path / state, "ledger": {"path": f"{tmp_path / state}-ledger"}}
        return Config(kafka=kafka, cluster={"deltas_topic": deltas}, **places)

    with pytest.raises(InputError) as raised:
        check(config("no-dead", "no-deltas", "file/state"))
    for words in ("no-dead does not exist", "no-deltas does not exist", "cannot be written"):
        assert words in str(raised.value)
    assert "file is no folder that can be written. Check ledger.path" in str(raised.value)
    check(config(real_broker.create_topic(), real_broker.create_topic(), "new/state"))
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_tls_error_does_not_blame_the_address(real_broker):
    kafka = real_broker.settings(bootstrap_servers=real_broker.address("SSL"))
    with pytest.raises(InputError, match="TLS") as raised:
        check(Config(kafka=kafka))
    assert "Name the" not in str(raised.value)


def test_it_lists_the_inputs_and_a_pattern_that_matches_none(broker, capsys):
    topic = topic_with(broker, [{"score": 0.9, "label": 1, "f": {"age": 3, "device": "tablet"}}])
    shown = shown_by(capsys, kafka=broker.settings(topic), features=["f.*", "feats.*"])
    assert "Inputs that `features` matches: f.age, f.device." in shown
    assert "`feats.*` is in features, and matches no input" in shown
    assert "`f.*` is in features" not in shown
    assert "`g` is in features" in shown_by(capsys, kafka=broker.settings(topic), features=["g"])
