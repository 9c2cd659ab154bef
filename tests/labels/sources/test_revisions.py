"""A row whose status changes in place, under its old time."""

import json
import os
from itertools import permutations

import pytest

from monitor.config.load import make_config
from monitor.inputs.files.source import FileSource
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import wall_clock
from tests.support.command import monitor
from tests.support.streams import START, feed

DAY = 86400
PREDICTIONS = {"id": ["a", "b"], "timestamp": [START] * 2, "score": [0.1] * 2}
OPENED, REVERSED, OTHER = "a,1,2026-01-05", "a,0,2026-01-05", "b,0,2026-02-01"


def settings(folder):
    (folder / "in").mkdir(exist_ok=True)
    sources = {"bank": {"path": str(folder / "in")}}
    labels = {"unlabelled": "legit", "flagged": "allowed", "sources": sources}
    return {"maturity": "1d", "labels": labels}


def deliver(pipeline, folder, name, rows, day):
    (path := folder / "in" / name).write_text("\n".join(["id,label,timestamp", *rows, ""]))
    os.utime(path, (START + day * DAY,) * 2)
    source, now = FileSource(pipeline.config, "bank"), wall_clock()
    ((listed, version),) = (own for own in source.versions().items() if own[0].endswith(name))
    pipeline.add_file(source.read(listed, version, now, whole=True), now)


def frauds(pipeline):
    pipeline.advance(wall_clock(), finished=True)
    return report(pipeline.snapshot())["models"]["default"]["windows"]["all"]["fn"]


def test_a_file_that_is_written_anew_counts_as_it_stands_through_restarts(tmp_path):
    versions = [OPENED], [REVERSED], [OPENED], [REVERSED], [REVERSED, OPENED], [REVERSED]
    for number, rows in enumerate(versions):
        with open_pipeline(make_config(settings(tmp_path)), tmp_path / "state") as stored:
            feed(stored.pipeline, PREDICTIONS)
            deliver(stored.pipeline, tmp_path, "all.csv", [*rows, OTHER], 40 + number / 100)
            assert frauds(stored.pipeline) == (OPENED in rows)
            stored.save()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({40: [OPENED], 41: [REVERSED, OTHER]}, 0),
        ({40: [OPENED, OTHER], 40.01: [REVERSED, OTHER]}, 0),
        ({40: [OPENED, REVERSED], 41: [REVERSED, OTHER]}, 0),
        ({40: [OPENED], 41: [REVERSED], 42: [OPENED, OTHER]}, 1),
        ({40: [OPENED], 41: [REVERSED, OPENED, OTHER]}, 1),
        ({40: [OPENED], 41: [REVERSED, "a,1,2026-01-06", OTHER]}, 1),
        ({40: ["a,1,2026-01-05T10:00:00.7Z"], 41: ["a,0,2026-01-05T10:00:00Z", OTHER]}, 0),
        ({40: [OPENED], 40.01: [REVERSED, OTHER]}, 1),  # The parts of one export.
    ],
)
def test_the_newest_export_stands_in_whatever_order_they_are_read(tmp_path, files, expected):
    for order in permutations(files):
        with open_pipeline(make_config(settings(tmp_path))) as stored:
            feed(stored.pipeline, PREDICTIONS)
            for day in order:
                deliver(stored.pipeline, tmp_path, f"{day}.csv", files[day], day)
            assert frauds(stored.pipeline) == expected


def test_an_old_export_that_is_copied_again_brings_back_no_fraud(tmp_path):
    with open_pipeline(make_config(settings(tmp_path))) as stored:
        feed(stored.pipeline, PREDICTIONS)
        for name, row, day in ("old", OPENED, 40), ("new", REVERSED, 41), ("old", OPENED, 42):
            deliver(stored.pipeline, tmp_path, f"{name}.csv", [row, OTHER], day)
        assert frauds(stored.pipeline) == 0


def test_a_revision_was_not_known_before_its_export(tmp_path):
    config, scores = tmp_path / "config", tmp_path / "scores.csv"
    config.write_text(json.dumps(settings(tmp_path)))
    scores.write_text(f"id,timestamp,score\na,{START},0.1\n")
    january, february = ([f"{m}-{n},0,2026-0{m}-{n}" for n in range(10, 29)] for m in (1, 2))
    exports = {"01-31": [OPENED, *january], "02-28": [REVERSED, *january, *february]}
    for date, rows in exports.items():
        (tmp_path / "in" / f"2026-{date}.csv").write_text("\n".join(["id,label,timestamp", *rows]))
    for as_of, missed in ("2026-02-10", 1), ("2026-03-01", 0):
        result = monitor("report", scores, "-c", config, "--json", "--as-of", as_of)
        assert result.json()["models"]["default"]["windows"]["all"]["fn"] == missed


def test_a_report_a_backfill_and_a_rebuild_agree(tmp_path):
    config, scores = tmp_path / "config", tmp_path / "scores.csv"
    config.write_text(json.dumps(settings(tmp_path) | {"state_dir": str(tmp_path / "state")}))
    scores.write_text(f"id,timestamp,score\na,{START},0.1\nb,{START},0.1\n")

    def misses(*files):
        result = monitor("report", *files, "-c", config, "--json").json()
        return result["models"]["default"]["windows"]["all"]["fn"]

    for day, row, expected in (10, OPENED, 1), (11, REVERSED, 0):
        (tmp_path / f"in/2026-02-{day}.csv").write_text(f"id,label,timestamp\n{row}\n{OTHER}\n")
        assert monitor("backfill", scores, "-c", config).error is None
        assert misses() == misses(scores) == expected
    assert monitor("rebuild", "-c", config).error is None
    assert misses() == 0
