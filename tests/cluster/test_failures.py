"""Real workers and a real merger on Apache Kafka, against a single process."""

import signal
import threading
from contextlib import ExitStack, contextmanager

from tests.cluster.deployment import Deployment, outcomes, shared_by
from tests.support.streams import assert_same


@contextmanager
def under_load(deployment):
    stop = threading.Event()

    def produce():
        while not stop.wait(0.15):
            deployment.produce(300)

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_counts_are_exact_through_joins_kills_pauses_and_restarts(real_broker):
    deployment = Deployment(real_broker, 12)
    with ExitStack() as running:
        first = running.enter_context(deployment.worker())
        merger = running.enter_context(deployment.merger())
        with under_load(deployment):
            shared_by(first)
            second, third = (running.enter_context(deployment.worker()) for _ in range(2))
            shared_by(first, second, third)
            assert "applied" in outcomes(merger)

            first.kill()
            merger.kill()
            merger.start()
            shared_by(second, third)

            second.process.send_signal(signal.SIGSTOP)
            shared_by(third)
            second.process.send_signal(signal.SIGCONT)
            shared_by(second, third)

            # Nothing so far may have needed the merger to read the source.
            assert outcomes(merger) <= {"applied", "old"}
            assert merger.terminate() == 0
            merger.start()
            assert third.terminate() == 0
            shared_by(second)
        deployment.produce_aborted()
        merged = deployment.settled(merger)
        assert outcomes(merger) <= {"applied", "old"}
    single = deployment.reference()
    assert merged["events"] == single["events"]
    assert merged["events"]["accepted"] == deployment.sent
    for model in "ab":
        ours, its = (report["models"][model]["windows"]["all"] for report in (merged, single))
        assert all(ours[count] == its[count] for count in ("events", "tp", "fp", "fn", "tn"))
    assert_same(merged["models"], single["models"])
    assert_same(merged["alerts"], single["alerts"])
