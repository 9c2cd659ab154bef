import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from monitor.config.load import make_config
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import SECOND, parse_time
from tests.support.command import monitor
from tests.support.streams import NOW, START, fraud_stream

STREAM = fraud_stream(seed=1, rows=900).drop_columns(["model", "weight"])
LATE = {"labels": {"unlabelled": "unknown"}, "maturity": "1d"}


def backfill(tmp_path, rows, *more, **settings):
    pq.write_table(rows, path := tmp_path / "history.parquet")
    return monitor("backfill", path, *more, state_dir=tmp_path / "state", **settings)


def stream(tmp_path, rows, **settings):
    with open_pipeline(make_config(settings), tmp_path / "state") as stored:
        batch = table_to_batch(rows, stored.pipeline.config, NOW, partition="predictions/0")
        stored.pipeline.add(batch, "topic")
        stored.pipeline.advance(NOW)
        stored.save()
        return report(stored.pipeline.snapshot())


def assert_counted_once(result):
    window = result["models"]["default"]["windows"]["all"]
    mature = STREAM.filter(pc.less_equal(STREAM["timestamp"], parse_time(window["end"]) / SECOND))
    assert result["events"]["accepted"] == len(STREAM)
    assert window["events"] == len(mature) > 0.95 * len(STREAM)
    assert window["tp"] + window["fn"] == pc.sum(mature["label"]).as_py()


def test_overlap_with_itself_and_with_the_topic_counts_once(tmp_path):
    for rows in STREAM[:200], STREAM[400:600], STREAM[:200], STREAM[100:500]:
        assert backfill(tmp_path, rows).error is None
    result = stream(tmp_path, STREAM[550:])
    assert_counted_once(result)
    assert result["events"]["skipped"] == 200 + 200 + 50


def test_a_backfill_after_the_topic_skips_what_that_covered(tmp_path):
    stream(tmp_path, STREAM[500:800])
    backfill(tmp_path, STREAM[:700])
    assert_counted_once(stream(tmp_path, STREAM[800:]))


@pytest.mark.parametrize("times", [1, 2])
def test_with_labels_the_topic_may_label_what_was_backfilled(tmp_path, times):
    rows = STREAM.append_column("id", pa.array(range(len(STREAM))))
    pq.write_table(
        rows[:300].select(["id", "label", "timestamp"]), labels := tmp_path / "labels.parquet"
    )
    for _ in range(times):
        history = rows[:600].drop_columns("label")
        result = backfill(
            tmp_path, history, "--labels", labels, labels__unlabelled="unknown", maturity="1d"
        )
        assert result.error is None
    assert_counted_once(stream(tmp_path, rows[300:], **LATE))


def test_a_file_without_times_is_refused_and_nothing_is_saved(tmp_path):
    assert "needs timestamps" in backfill(tmp_path, STREAM.drop_columns("timestamp")).error
    assert_counted_once(stream(tmp_path, STREAM))


def test_the_time_between_two_files_is_not_taken_as_covered(tmp_path):
    pq.write_table(STREAM[600:], last := tmp_path / "last.parquet")
    backfill(tmp_path, STREAM[:300], last)
    assert_counted_once(stream(tmp_path, STREAM[300:600]))


def test_a_straggler_on_the_topic_covers_no_period(tmp_path):
    stream(tmp_path, pa.concat_tables([STREAM[800:], STREAM[:1]]))
    backfill(tmp_path, STREAM[1:800])
    assert_counted_once(stream(tmp_path, STREAM[:0]))


def test_a_miss_that_reaches_the_topic_after_the_export_counts(tmp_path):
    backfill(tmp_path, pa.concat_tables([STREAM[:100], STREAM[101:600]]))
    assert_counted_once(stream(tmp_path, pa.concat_tables([STREAM[500:], STREAM[100:101]])))


def test_with_labels_a_regression_model_counts_once_too(tmp_path):
    rows = STREAM.select(["timestamp", "score", "amount"]).rename_columns(
        ["timestamp", "prediction", "actual"]
    )
    for _ in range(2):
        backfill(tmp_path, rows, labels__unlabelled="unknown")
    assert stream(tmp_path, STREAM[:0].append_column("id", pa.array([], pa.int64())), **LATE)[
        "events"
    ]["accepted"] == len(rows)


def days(first, last, rows, seed):
    table = fraud_stream(seed, rows, days=last - first).drop_columns(["model", "weight"])
    return table.set_column(0, "timestamp", pc.add(table["timestamp"], first * 86400))


def counted(result):
    return result["models"]["default"]["windows"]["all"]["events"], result["events"]["skipped"]


def test_one_recent_row_in_a_backfill_covers_no_period(tmp_path):
    backfill(tmp_path, pa.concat_tables([days(0, 10, 1000, 1), days(99, 100, 1, 2)]))
    assert counted(stream(tmp_path, days(94, 99, 5000, 3))) == (6001, 0)


def test_one_ancient_message_on_the_topic_covers_no_period(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.engine.overlap.TOPIC_FINGERPRINTS", 100)
    ancient = STREAM[:1].set_column(0, "timestamp", [[4e8]])
    stream(tmp_path, pa.concat_tables([ancient, days(50, 55, 200, 1)]))
    stream(tmp_path, pa.concat_tables([ancient, days(55, 60, 200, 2)]))
    assert backfill(tmp_path, days(0, 10, 1000, 3)).error is None
    assert counted(stream(tmp_path, STREAM[:0])) == (1402, 0)


def test_two_files_of_the_same_days_both_count(tmp_path):
    for seed in 1, 2:
        assert backfill(tmp_path, days(0, 10, 1000, seed)).error is None
    assert counted(stream(tmp_path, days(0, 10, 1000, 3))) == (3000, 0)


def test_an_export_with_whole_seconds_and_narrow_floats_is_recognised(tmp_path):
    exact = STREAM.set_column(0, "timestamp", pc.add(STREAM["timestamp"], 0.25))
    backfill(tmp_path, STREAM.set_column(1, "score", STREAM["score"].cast(pa.float32())))
    assert_counted_once(stream(tmp_path, exact))


def test_equal_events_keep_their_number_through_a_restart(tmp_path):
    def equal(rows):
        return pa.table({"timestamp": [START] * rows, "score": [0.5] * rows, "label": [1] * rows})

    backfill(tmp_path, equal(5))
    stream(tmp_path, equal(3))
    assert counted(stream(tmp_path, equal(4))) == (7, 5)


def test_files_whose_events_cannot_be_told_apart_are_refused(tmp_path):
    rows = pa.table(
        {"timestamp": START + np.arange(500), "decision": [0] * 500, "label": [0] * 500}
    )
    backfill(tmp_path, rows)
    assert "--to 2026-01-01T00:00:00Z" in backfill(tmp_path, rows).error


def test_a_backfill_into_what_the_topic_left_no_fingerprints_of_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.engine.overlap.TOPIC_FINGERPRINTS", 100)
    stream(tmp_path, STREAM[300:500])
    stream(tmp_path, STREAM[500:])
    to = re.search(r"--to (\S+),", backfill(tmp_path, STREAM).error)[1]
    assert backfill(tmp_path, STREAM, "--to", to).error is None
    assert_counted_once(stream(tmp_path, STREAM[:0]))


def rounded(rows):
    return rows.set_column(1, "score", pc.round(rows["score"], 4))


def test_the_topic_knows_its_events_in_an_export_with_rounded_scores(tmp_path):
    for rows in STREAM[:400], STREAM[300:600]:
        assert backfill(tmp_path, rounded(rows)).error is None
    assert_counted_once(stream(tmp_path, STREAM[500:]))


def test_a_rounded_export_of_what_the_topic_has_brought_is_refused(tmp_path):
    stream(tmp_path, STREAM[500:])
    assert "If the scores were rounded" in backfill(tmp_path, rounded(STREAM[:600])).error
    assert backfill(tmp_path, rounded(STREAM[:500])).error is None
