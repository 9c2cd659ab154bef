"""AWS_MSK_IAM, through a gate in front of Apache Kafka that checks signatures with botocore's.

The payload is described in the README of github.com/aws/aws-msk-iam-auth.
"""

import json
import socket
import ssl
import struct
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from monitor.errors import ConfigError
from monitor.inputs.kafka import DeadLetters, latest_messages, security
from tests.support.kafka_reading import diagnose, rejecting

KEYS = Credentials("DUMMYKEY", "dummy/secret+", "dummy/session+token=")
REGION = "eu-north-1"
HANDSHAKE, API_VERSIONS, AUTHENTICATE = 17, 18, 36


def expected_payload(date):
    signed = {
        "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
        "X-Amz-Credential": f"{KEYS.access_key}/{date[:8]}/{REGION}/kafka-cluster/aws4_request",
        "X-Amz-Date": date,
        "X-Amz-Expires": "900",
        "X-Amz-Security-Token": KEYS.token,
        "X-Amz-SignedHeaders": "host",
        "Action": "kafka-cluster:Connect",
    }
    request = AWSRequest("GET", "https://127.0.0.1/", params=signed)
    request.context["timestamp"] = date
    signer = SigV4QueryAuth(KEYS, "kafka-cluster", REGION)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return {name.lower(): value for name, value in signed.items()} | {
        "version": "2020_10_22",
        "host": "127.0.0.1",
        "user-agent": "kafka-python",
        "x-amz-signature": signer.signature(text, request),
    }


def frame_from(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def framed(data):
    return len(data).to_bytes(4) + data


class Gate(StreamRequestHandler):
    def handle(self):
        own, behind = (b"127.0.0.1" + port.to_bytes(4) for port in self.server.ports)
        admitted = False
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.ports[1])) as up:
            answers = up.makefile("rb")
            while request := frame_from(self.rfile):
                key, version = struct.unpack_from(">hh", request)
                if key == HANDSHAKE:
                    answer = request[4:8] + struct.pack(">hih", 0, 1, 11) + b"AWS_MSK_IAM"
                elif key == AUTHENTICATE:
                    assert version == 2
                    payload = json.loads(request[request.index(b'{"') : request.rindex(b"}") + 1])
                    admitted = payload == expected_payload(payload["x-amz-date"])
                    body = struct.pack(">xhxb2sqx", 0 if admitted else 58, 3, b"{}", 0)
                    answer = request[4:8] + body
                else:
                    assert admitted or key == API_VERSIONS
                    up.sendall(framed(request))
                    answer = frame_from(answers).replace(behind, own)
                self.wfile.write(framed(answer))


@pytest.fixture
def settings(real_broker, monkeypatch, tmp_path):
    for name in ("PROFILE", "ROLE_ARN", "WEB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    for name, value in {
        "ACCESS_KEY_ID": KEYS.access_key,
        "SECRET_ACCESS_KEY": KEYS.secret_key,
        "SESSION_TOKEN": KEYS.token,
        "DEFAULT_REGION": REGION,
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(real_broker.folder / "keystore.pem")
    with ThreadingTCPServer(("127.0.0.1", 0), Gate) as gate:
        gate.socket, gate.daemon_threads = tls.wrap_socket(gate.socket, server_side=True), True
        gate.ports = gate.server_address[1], int(real_broker.bootstrap_servers.split(":")[1])
        threading.Thread(target=gate.serve_forever, args=[0.05], daemon=True).start()
        own = {"bootstrap_servers": (f"127.0.0.1:{gate.ports[0]}",)}
        own["dead_letter_topic"] = real_broker.create_topic()
        yield real_broker.secured("SASL_SSL", "AWS_MSK_IAM").model_copy(update=own)
        gate.shutdown()


def test_a_signed_login_writes_and_reads(settings):
    letters, topic = DeadLetters(settings), settings.dead_letter_topic
    letters.send(*rejecting([b"value"]))
    letters.close()
    reading = settings.model_copy(update={"dead_letter_topic": None})
    assert latest_messages(reading, [topic], 5).value.to_pylist() == [b"value"]


def test_a_wrong_key_is_diagnosed(settings, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-other")
    assert "SASL login failed" in diagnose(settings, ["any"])


def test_missing_credentials_are_diagnosed(settings, monkeypatch):
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: None)
    assert "no AWS credentials" in diagnose(settings, ["any"])


def test_the_missing_extra_is_named(settings, monkeypatch):
    monkeypatch.setattr(security, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match="`msk` extra"):
        diagnose(settings, ["any"])
