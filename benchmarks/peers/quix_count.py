"""Quix Streams with one stateful confusion count. It runs in a virtual environment of its own."""

import sys
import tempfile
import uuid

from quixstreams import Application

servers, topic, wanted = sys.argv[1], sys.argv[2], int(sys.argv[3])
seen = 0


def count(event, state):
    global seen
    outcome = f"{event['label']}{event['score'] >= 0.5}"
    state.set(outcome, state.get(outcome, 0) + 1)
    seen += 1
    if seen == wanted:
        app.stop()


with tempfile.TemporaryDirectory() as state_dir:
    app = Application(
        servers,
        consumer_group=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        state_dir=state_dir,
        loglevel="ERROR",
    )
    app.dataframe(app.topic(topic)).update(count, stateful=True)
    app.run()
print(seen)
