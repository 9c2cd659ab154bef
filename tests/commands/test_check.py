import subprocess
import sys

import pytest

from monitor.commands.check import check
from monitor.config.settings import Config
from monitor.errors import InputError
from tests.support.process import ROOT
from tests.support.programs import free_port
from tests.support.registry import Registry, avro, avro_record


def topic_with(broker, values):
    topic = broker.create_topic()
    broker.produce(topic, values, partition=0)
    return topic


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
        r"2 binary predictions, of \x1b[2J[bold] (2)",
        "1 rejected: invalid_json",
        "0.125 no unlabelled",
        "No event has a label",
        "Nothing is flagged",
        "times are those of the Kafka records",
        "--set segments=cuntry",
        "Default costs are assumed",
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
        with pytest.raises(InputError, match="not a registry's answer"):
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
    assert not any(tmp_path.iterdir())
