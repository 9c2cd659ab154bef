"""The programs that the monitor is held against on Kafka. Each is installed when first needed."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import PEERS
from tests.support import maven

_QUIX = Path(__file__).parents[2] / ".venv" / "quix"
"""It pins another confluent-kafka than ours."""
_FLINK = "2.2.0"
_FLINK_MODULES = (
    "clients",
    "connector-base",
    "json",
    "statebackend-rocksdb",
    "table-api-java-bridge",
    "table-planner-loader",
    "table-runtime",
)

Command = list[object]


class Peer(NamedTuple):
    name: str
    command: Callable[[str, list[str], int], Command]
    """From the brokers, the topics with that of predictions first, and the events in that one."""
    most_events: int = sys.maxsize
    """A slow one is given fewer."""
    warm_up: float = 0
    """The share of its events that the short run has, if it takes long to get up to speed."""
    key: bytes | None = None


def _script(name: str, python: Callable[[], object] = lambda: sys.executable) -> Callable:
    return lambda brokers, topics, events: [python(), PEERS / name, brokers, topics[0], events]


@cache
def _quix_python() -> Path:
    if not (_QUIX / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", _QUIX], check=True)
        subprocess.run([_QUIX / "bin/pip", "install", "--quiet", "quixstreams==3.28.1"], check=True)
        (_QUIX / "installed").touch()
    return _QUIX / "bin/python"


@cache
def _flink_class_path() -> str:
    artifacts = [f"org.apache.flink:flink-{module}:{_FLINK}" for module in _FLINK_MODULES]
    artifacts += ["org.apache.flink:flink-connector-kafka:5.0.0-2.2", "org.slf4j:slf4j-nop:1.7.36"]
    home = maven.install(f"flink-{_FLINK}", artifacts)
    maven.run_in(
        home, "javac", "-proc:none", "-cp", "jars/*", "-d", ".", PEERS / "DailyCounts.java"
    )
    return f"{home}:{home}/jars/*"


def _flink(brokers: str, topics: list[str], _events: int) -> Command:
    java = ["java", "-Xmx2g", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"]
    return [*java, "-cp", _flink_class_path(), "DailyCounts", brokers, *topics]


PLAIN_LOOP = Peer("the plain loop", _script("plain_loop.py"), most_events=400_000)
# It keeps state by key.
QUIX = Peer("Quix Streams", _script("quix_count.py", _quix_python), 400_000, key=b"all")
TUNED_SCRIPT = Peer("the tuned script", _script("tuned_script.py"))
FLINK = Peer("Flink SQL", _flink, warm_up=0.25)
FLINK_JOIN = Peer("Flink SQL's join", _flink, warm_up=0.25)
