"""A state that a released version wrote opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
import zstandard

from monitor.config.load import make_config
from monitor.outputs.report import report
from monitor.state.database import FORMAT
from monitor.state.directory import DATABASE, open_engine
from tests.state.make_fixture import essentials
from tests.support.streams import NOW, START, assert_same, feed


@pytest.fixture(params=range(1, FORMAT + 1))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / f"format-{request.param}", tmp_path / "state")


def test_it_has_its_history_alerts_offsets_and_ledger(folder):
    expected = json.loads((folder / "expected.json").read_text())
    with open_engine(make_config(expected.pop("settings")), folder) as stored:
        engine = stored.engine
        assert engine.state.positions["predictions/0"].next_offset == 3000
        engine.follow(engine.state.positions, NOW)
        assert_same(essentials(report(engine.snapshot())), expected)
        assert ["default", "recall_drop"] in [episode[:2] for episode in expected["episodes"]]

        reversals = {
            "id": range(3000),
            "label": [0] * 3000,
            "timestamp": [START + 99 * 86400] * 3000,
        }
        feed(engine, {name: list(column) for name, column in reversals.items()}, labels=True)
        engine.catch_up(NOW)
        window = report(engine.snapshot())["models"]["default"]["windows"]["all"]
        assert (window["tp"], window["fn"], window["fp"] + window["tn"]) == (0, 0, 3000)


def stored_names(folder):
    """The path of every field, also inside the detectors' own bytes."""

    def names(value, path):
        if isinstance(value, bytes) and value.startswith(zstandard.FRAME_HEADER):
            value = msgspec.msgpack.decode(zstandard.decompress(value))
        if isinstance(value, dict):
            return {name for key, own in value.items() for name in names(own, (*path, key))}
        if isinstance(value, list):
            return {path} | {name for own in value for name in names(own, path)}
        return {path}

    with closing(sqlite3.connect(folder / DATABASE)) as connection:
        return names(connection.execute("SELECT state FROM engine").fetchone()[0], ())


def test_no_stored_field_has_been_renamed_without_a_new_format(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / f"format-{FORMAT}", tmp_path / "state")
    before = stored_names(folder)
    settings = json.loads((folder / "expected.json").read_text())["settings"]
    with open_engine(make_config(settings), folder) as stored:
        stored.save()
    assert before - stored_names(folder) == set()
