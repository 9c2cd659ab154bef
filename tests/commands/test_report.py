import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from monitor.config.load import make_config
from monitor.outputs.report import report
from monitor.service.reading import Inputs, of_files
from tests.support.command import monitor
from tests.support.streams import assert_same, fraud_stream, report_of


@pytest.fixture(scope="module")
def table():
    return fraud_stream(seed=1, rows=2000)


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl", "events.parquet"])
def test_each_format_gives_the_engines_figures(tmp_path, table, name):
    path = tmp_path / name
    if name.endswith("csv"):
        table.to_pandas().to_csv(path, index=False)
    elif name.endswith("jsonl"):
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        pq.write_table(table, path)
    result = monitor("report", path, "--json", segments="[country]").json()
    assert_same(result, report_of(table, segments=["country"]))


@pytest.mark.parametrize("settings", [{}, {"maturity": "45d"}, {"windows": ["1h"]}])
def test_history_that_no_window_reaches_is_folded_and_changes_nothing(tmp_path, settings):
    table = fraud_stream(seed=2, rows=1000, days=120)
    pq.write_table(table, path := tmp_path / "events.parquet")
    config = make_config(settings)
    with of_files(config, Inputs([str(path)]), rows=False) as records:
        assert len(records.snapshot.pieces) < 110
        assert_same(report(records.snapshot), report_of(table, **settings))


def test_as_of_sets_the_clock_and_ignores_what_is_later(tmp_path, table):
    pq.write_table(table, path := tmp_path / "events.parquet")
    result = monitor("report", path, "--json", "--as-of", "2026-01-11T01:00+01:00").json()
    times = table["timestamp"].to_numpy()
    assert result["events"]["accepted"] == (times <= times[0] // 86400 * 86400 + 10 * 86400).sum()
    assert result["models"]["a"]["windows"]["24h"]["end"] == "2026-01-11T00:00:00Z"
    local = monitor("report", path, "--json", "--as-of", "2026-01-11T09:00", timezone="Asia/Tokyo")
    assert local.json()["clock"] == result["clock"]
    assert "later --as-of" in monitor("report", path, "--as-of", "2020-01-01").error
    assert "ISO 8601" in monitor("report", path, "--as-of", "yesterday").error


def test_segments_get_curves_on_request(tmp_path, table):
    pq.write_table(table, path := tmp_path / "events.parquet")
    result = monitor("report", path, "--json", "--segment-curves", segments="country").json()
    segment = result["models"]["a"]["windows"]["all"]["segments"]["country"]["NO"]
    assert min(segment["curve"]["cost"]) == segment["best_cost"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p_fraud,label\n0.9,1\n", "--set fields.score="),
        ("score,label\n7,1\n9,0\n", "score_scale"),
        ("score,label\n", "no usable event"),
        ("prediction,actual\n1,1\n0,1\n", "--set task=regression"),
    ],
)
def test_an_unusable_file_names_the_fix(tmp_path, text, message):
    (path := tmp_path / "events.csv").write_text(text)
    assert message in monitor("report", path).error


def test_labels_need_to_be_explained(tmp_path):
    (path := tmp_path / "events.csv").write_text("id,score\n1,0.9\n")
    assert "labels.unlabelled" in monitor("report", path, "--labels", path).error


def test_the_process_keeps_logs_off_standard_output_and_sets_its_status():
    def run(text):
        command = [sys.executable, "-m", "monitor", "report", "-", "--json"]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    good = run('{"score": 0.9, "label": 1}\n{"score": "s3cret", "label": 1}\n')
    assert good.returncode == 0
    assert json.loads(good.stdout)["events"]["rejected_by_reason"] == {"bad_score": 1}
    assert "row 2" in good.stderr
    assert "s3cret" not in good.stderr
    bad = run("nonsense\n")
    assert (bad.returncode, bad.stdout) == (2, "")
    assert "Traceback" not in bad.stderr


LEGIT = {"labels__unlabelled": "legit", "labels__flagged": "allowed", "maturity": "1d"}


def test_an_undated_chargeback_outranks_the_verdict_that_came_with_its_prediction(tmp_path):
    (events := tmp_path / "events.csv").write_text("id,score,label,timestamp\n1,0.1,0,2026-01-01\n")
    (labels := tmp_path / "labels.csv").write_text("id,label\n1,1\n")
    result = monitor("report", events, "--labels", labels, "--json", "--as-of=2026-02-01", **LEGIT)
    assert result.json()["models"]["default"]["windows"]["all"]["fn"] == 1


def test_silence_is_not_legitimate_if_no_label_could_be_read(tmp_path):
    (events := tmp_path / "events.csv").write_text("id,score,timestamp\n1,0.9,2026-01-01\n")
    (labels := tmp_path / "labels.csv").write_text("id,label\n1,chargeback\n")
    assert "bad_label" in monitor("report", events, "--labels", labels, **LEGIT).error
    assert "add --labels" in monitor("report", events, **LEGIT).error


def test_the_page_overwrites_only_an_earlier_report(tmp_path):
    (events := tmp_path / "feb.csv").write_text("score,label\n0.9,1\n")
    for text in ("score,label\n0.1,0\n", "<!doctype html><p>Notes"):
        (other := tmp_path / "jan.csv").write_text(text)
        assert "would overwrite" in monitor("report", "--html", other, "unread.csv").error
        assert other.read_text() == text
    (page := tmp_path / "page").touch()
    assert "would overwrite" in monitor("report", "--html", page, page, events).error
    for _ in range(2):
        assert monitor("report", "--html", page, events).error is None


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_console_that_lacks_characters_gets_a_report(encoding):
    output = subprocess.check_output(
        [sys.executable, "-m", "monitor", "report", "-"],
        input='{"model": "東京", "score": 0.9, "label": 1}'.encode(),
        env=os.environ | {"PYTHONIOENCODING": encoding},
    )
    assert rb"Model \u6771\u4eac" in output
