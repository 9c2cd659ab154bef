"""A state that a released version wrote opens whole."""

import json
import shutil
from pathlib import Path

import pytest

from monitor.config.load import make_config
from monitor.outputs.report import report
from monitor.service.reading import Inputs, of_state
from monitor.service.stored import open_pipeline
from tests.state.make_fixture import essentials
from tests.support.streams import NOW, START, assert_same, feed


@pytest.fixture(params=[1, 2])
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / f"format-{request.param}", tmp_path / "state")


def test_it_has_its_history_alerts_offsets_and_ledger(folder):
    expected = json.loads((folder / "expected.json").read_text())
    with open_pipeline(make_config(expected.pop("settings")), folder) as stored:
        pipeline = stored.pipeline
        assert pipeline.positions["predictions/0"].next_offset == 3000
        pipeline.advance(NOW, pipeline.positions)
        assert_same(essentials(report(pipeline.snapshot())), expected)
        assert ["default", "recall_drop"] in [episode[:2] for episode in expected["episodes"]]

        reversals = {
            "id": range(3000),
            "label": [0] * 3000,
            "timestamp": [START + 99 * 86400] * 3000,
        }
        feed(pipeline, {name: list(column) for name, column in reversals.items()}, labels=True)
        pipeline.advance(NOW)
        window = report(pipeline.snapshot())["models"]["default"]["windows"]["all"]
        assert (window["tp"], window["fn"], window["fp"] + window["tn"]) == (0, 0, 3000)


def test_it_answers_questions_once_it_has_been_opened(folder):
    settings = json.loads((folder / "expected.json").read_text())["settings"]
    config = make_config(settings | {"state_dir": folder})
    with open_pipeline(config, folder) as stored:
        stored.save()
    with of_state(config, Inputs()) as records:
        assert records.snapshot.counts.accepted == 3200
