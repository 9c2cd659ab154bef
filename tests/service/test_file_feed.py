import threading
from itertools import repeat

import pytest

from monitor.config.settings import Config
from monitor.events.batch import Batch
from monitor.service import file_feed


def test_an_interrupted_read_leaves_no_thread_behind(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(file_feed, "read_files", lambda *_, **__: repeat(Batch()))
    before = set(threading.enumerate())
    feed = file_feed.FileFeed(Config(), ["endless.csv"])
    (reader,) = (own for own in set(threading.enumerate()) - before if own.name == "files")
    with pytest.raises(KeyboardInterrupt):
        feed.read_all(None, interrupt)
    reader.join(10)
    assert not reader.is_alive()
