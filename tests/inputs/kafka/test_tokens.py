"""OAUTHBEARER on Apache Kafka, with a token server of our own."""

import base64
import json
import logging
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest

from monitor.errors import InputError
from monitor.inputs.kafka import DeadLetters, KafkaSource, dead_letters, tokens
from monitor.inputs.kafka.client import consumer_options
from tests.support.command import monitor
from tests.support.kafka_reading import diagnose, read_until, read_values, rejecting
from tests.support.process import Monitor
from tests.support.programs import free_port, wait_until

SECRET = "open sesame+:"
LOGIN = "Basic " + base64.b64encode(b"me:open+sesame%2B%3A").decode()
EVENT = {"score": 0.9, "label": 1}


def jwt(seconds):
    parts = {"alg": "none"}, {"sub": "me", "exp": time.time() + seconds}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return "".join(f"{part.rstrip('=')}." for part in encoded)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, login = self.server, self.headers["Authorization"]
        server.forms.append(dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])))))
        status, body = 200, {"access_token": jwt(server.lifetime), "expires_in": server.lifetime}
        if login != LOGIN:
            status, body = 401, {"error": "invalid_client", "error_description": login}
        status, body = server.answer or (status, body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(real_broker):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(real_broker.folder / "keystore.pem")
    with ThreadingHTTPServer(("127.0.0.1", free_port()), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.forms, server.lifetime, server.answer = [], 100, None
        url = f"https://127.0.0.1:{server.server_port}/token"
        grant = {"token_endpoint_url": url, "client_id": "me", "client_secret": SECRET}
        server.settings = lambda **more: oauth(real_broker, **grant | more)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def oauth(broker, **own):
    options = {f"sasl_oauthbearer_{name}": value for name, value in own.items()}
    return broker.secured("SASL_SSL", "OAUTHBEARER", **options)


def test_every_command_logs_in_from_a_file_and_outlives_its_tokens(real_broker, server, tmp_path):
    server.lifetime = 3
    topic, deltas, dead = (real_broker.create_topic() for _ in range(3))
    real_broker.produce(topic, [EVENT] * 5)
    (secret := tmp_path / "secret").write_text(f"{SECRET}\n")
    kafka = server.settings(
        client_secret=None, client_secret_file=str(secret), scope="a b", extensions="pool=x, of=y"
    ).model_dump(exclude_none=True) | {"topics": [topic], "dead_letter_topic": dead}
    settings = {"kafka": kafka, "cluster": {"deltas_topic": deltas}}
    (config := tmp_path / "monitor.yaml").write_text(json.dumps(settings))
    checked = monitor("check", "--config", config, state_dir=tmp_path / "state")
    assert checked.error is None
    assert server.forms[0] == {b"grant_type": b"client_credentials", b"scope": b"a b"}

    with Monitor("worker", "--config", config) as worker, Monitor("run", "--config", config) as run:
        run.wait_until_accepted(5)
        real_broker.produce(topic, [b"early"])
        time.sleep(2 * server.lifetime)
        real_broker.produce(topic, [b"late", EVENT])
        run.wait_until_accepted(6)
        logs = worker.log() + run.log()
    with KafkaSource(real_broker.settings(), [dead], {}) as source:
        assert read_values(source, 2) == [b"early", b"late"]
    assert "cannot" not in logs
    assert "ERROR" not in logs
    assert not any(part in logs + checked.output for part in ("sesame", jwt(0).split(".")[0]))


def test_a_token_is_shared_renewed_at_half_its_life_and_bridges_an_outage(server, monkeypatch):
    def token_at(second):
        monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: second))
        return consumer_options(server.settings())["sasl_oauth_token_provider"].token()

    assert token_at(0) == token_at(49) != (second := token_at(50))
    server.answer = 503, ""
    assert token_at(100) == token_at(149) == second
    with pytest.raises(InputError, match="HTTP 503"):
        token_at(150)
    assert len(server.forms) == 4
    server.answer = 200, {"access_token": "third", "expires_in": "3599"}
    assert token_at(155) == token_at(1900) == "third"


@pytest.mark.parametrize(
    ("secret", "answer", "diagnosis"),
    [
        ("sesame", None, "HTTP 401 with invalid_client"),
        (SECRET, (307, SECRET), "HTTP 307"),
        (SECRET, (200, {"id_token": SECRET}), "no access_token"),
        (SECRET, (200, {"access_token": SECRET.replace(" ", "")}), "SASL login failed"),
    ],
)
def test_a_refusal_is_diagnosed_without_the_secret(server, secret, answer, diagnosis):
    server.answer = answer
    found = diagnose(server.settings(client_secret=secret), ["any"])
    assert diagnosis in found
    assert "sesame" not in found


def test_a_token_file_is_waited_for_and_read_anew(real_broker, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(dead_letters, "_PAUSE_SECONDS", 0.1)
    topic, file = real_broker.create_topic(), tmp_path / "token"
    settings = oauth(real_broker, token_file=file)
    # A new broker can take longer than a token lasts to give out its first producer id.
    real_broker.produce(topic, [b"warm"], config={"enable.idempotence": True})
    letters = DeadLetters(settings.model_copy(update={"dead_letter_topic": topic}))

    def copied(value):
        failed = letters.failed
        letters.send(*rejecting([value]))
        letters.flush()
        return letters.failed == failed

    with KafkaSource(settings, [topic], {}) as source:
        read_until(source, lambda _: "token_file cannot be read" in (source.status.error or ""))
        file.write_text(f"{jwt(4)}\n")
        assert copied(b"first")
        read_until(source, lambda _: "SASL login failed" in (source.status.error or ""))
        assert not copied(b"lost")
        file.write_text(jwt(100))
        wait_until(lambda: copied(b"second"), 10)
        read_until(source, lambda rows: b"second" in [row.value for row in rows])
    letters.close()
    assert re.search("NOT being copied.*SASL login failed", caplog.text)
    assert jwt(0).split(".")[0] not in caplog.text
