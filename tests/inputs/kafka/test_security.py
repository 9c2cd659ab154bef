import logging

import pytest

from monitor.inputs.kafka import DeadLetters, KafkaSource, latest_messages
from tests.support.kafka_reading import diagnose, read_until, read_values, rejecting

PAYLOAD = b"card 4111-1111" * 20_000


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("SSL", None),
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
def test_reading_and_writing_leave_no_secret_in_the_log(real_broker, caplog, listener, mechanism):
    caplog.set_level(logging.DEBUG)
    topic, dead = real_broker.create_topic(), real_broker.create_topic()
    settings = real_broker.secured(listener, mechanism)
    settings = settings.model_copy(update={"dead_letter_topic": dead})
    real_broker.produce(topic, [PAYLOAD] * 5)
    with KafkaSource(settings, [topic], {}) as source:
        assert read_values(source, 5) == [PAYLOAD] * 5
    letters = DeadLetters(settings)
    letters.send(*rejecting([PAYLOAD]))
    letters.close()
    assert latest_messages(real_broker.settings(), [dead], 5).value.to_pylist() == [PAYLOAD]
    assert "connected to Kafka" in caplog.text
    assert real_broker.password not in caplog.text
    assert "4111-1111" not in caplog.text


def test_a_wrong_password_is_not_shown_and_a_new_one_is_picked_up(real_broker, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    topic, file = real_broker.create_topic(), tmp_path / "password"
    real_broker.produce(topic, [b"value"])
    file.write_text("out-of-date\n")
    from_file = {"sasl_plain_password": None, "sasl_plain_password_file": file}
    with KafkaSource(real_broker.secured("SASL_SSL", "PLAIN", **from_file), [topic], {}) as source:
        read_until(source, lambda _: source.status.error)
        status = source.status
        file.write_text(real_broker.password)
        assert read_values(source, 1) == [b"value"]
    assert "SASL login failed" in status.error
    assert "out-of-date" not in caplog.text + repr(status)


@pytest.mark.parametrize(
    ("listener", "mechanism", "wrong", "diagnosis"),
    [
        ("SSL", None, {"security_protocol": None, "ssl_cafile": None}, "it needs TLS"),
        ("SSL", None, {"ssl_cafile": None}, "not trusted"),
        ("PLAINTEXT", None, {"security_protocol": "SSL"}, "may not use TLS"),
        ("SASL_PLAINTEXT", None, {"security_protocol": None}, "needs SASL"),
        ("SASL_SSL", None, {"security_protocol": "SSL"}, "needs SASL"),
        ("PLAINTEXT", "PLAIN", {"security_protocol": "SASL_PLAINTEXT"}, "does not use SASL"),
        ("SASL_SSL", "SCRAM-SHA-256", {"sasl_plain_password": "wrong"}, "SASL login failed"),
    ],
)
def test_a_mismatch_is_diagnosed(real_broker, listener, mechanism, wrong, diagnosis):
    assert diagnosis in diagnose(real_broker.secured(listener, mechanism, **wrong), ["any"])
