"""The DuckDB ledger of format 1 becomes Parquet files, with every row that waited."""

from collections import Counter

import duckdb
import pytest

from monitor.config.load import make_config
from monitor.errors import StateError
from monitor.events.batch import Truth
from monitor.labels.ledger import Ledger
from monitor.labels.ledger.folder import Folder
from monitor.state.format_1_ledger import migrate_ledger
from monitor.time import DAY, UNDATED
from tests.labels.ledger.plain import Label, Prediction, as_labels, as_predictions, nonzero, rows_of
from tests.support.mistakes import mistakes

SETTINGS = {"labels": {"unlabelled": "unknown", "topics": ["labels"]}, "segments": ["country"]}
COLUMNS = """
    epoch BIGINT, id VARCHAR, model INTEGER, time BIGINT, score DOUBLE, flagged BOOLEAN,
    partition INTEGER DEFAULT 2, truth TINYINT DEFAULT 2, amount DOUBLE DEFAULT 'NaN',
    weight DOUBLE DEFAULT 1, fields INTEGER DEFAULT 4, segment_0 INTEGER DEFAULT 5
"""
# Joined up to epoch 1, and saved up to epoch 2. Model `rules` flags what its score does not.
OLD = f"""
    CREATE TABLE names (code INTEGER, name VARCHAR);
    INSERT INTO names VALUES (0, 'gbm'), (1, 'rules'), (2, 'predictions/0'), (3, 'labels/0'),
        (4, '["country"]'), (5, 'DE');
    CREATE TABLE predictions ({COLUMNS});
    INSERT INTO predictions (epoch, id, model, time, score, flagged) VALUES
        (1, 'labelled', 0, {9 * DAY}, 0.3, false), (1, 'waits', 1, {8 * DAY}, 0.1, true),
        (2, 'after its label', 0, {9 * DAY}, 0.9, true), (3, 'unsaved', 0, {9 * DAY}, 0.1, false);
    CREATE TABLE suspects ({COLUMNS});
    INSERT INTO suspects (epoch, id, model, time, score, flagged) VALUES
        (2, 'labelled', 0, {7 * DAY}, 0.1, false), (2, 'new', 0, {9 * DAY}, 0.1, false),
        (2, 'expired', 0, {DAY}, 0.1, false);
    CREATE TABLE labels (
        epoch BIGINT, id VARCHAR, time BIGINT, fraud BOOLEAN, precedence BIGINT, partition INTEGER
    );
    INSERT INTO labels VALUES (1, 'labelled', {UNDATED}, true, 7, 3),
        (1, 'labelled', {10 * DAY}, false, 0, 3), (1, 'after its label', {10 * DAY}, true, 1, 3),
        (2, 'waits', {11 * DAY}, false, 0, 3), (3, 'new', {11 * DAY}, true, 1, 3);
    CREATE TABLE pruned AS
    SELECT 0 AS model, {DAY} AS earliest, {2 * DAY} AS latest, 5 AS predictions, 0 AS labels;
"""
MARK = {"epoch": 2, "joined": 1, "predictions": 8, "labels": 4, "suspects": 3}
MARK |= {"repeated_predictions": 0, "expired_predictions": 0, "unmatched_labels": 1}


@pytest.fixture
def old(tmp_path):
    with duckdb.connect(tmp_path / "ledger.duckdb") as database:
        database.execute(OLD)
    return tmp_path / "ledger.duckdb"


def opened(old):
    config = make_config(SETTINGS)
    return Ledger(config, old.parent, migrate_ledger(config, old.parent, MARK))


def changes(ledger):
    sums = Counter()
    for events in ledger.join():
        for prediction, _, sign in rows_of(events):
            assert prediction.segments == (("country", "DE"),)
            sums[prediction.id, prediction.truth] += sign
    return nonzero(sums)


def test_the_next_join_does_what_the_old_one_had_left_to_do(old):
    ledger = opened(old)
    assert changes(ledger) == {
        ("new", Truth.UNLABELLED): 1,
        ("waits", Truth.UNLABELLED): -1,
        ("waits", Truth.LEGIT): 1,
        ("after its label", Truth.UNLABELLED): -1,
        ("after its label", Truth.FRAUD): 1,
    }
    stats = ledger.stats()
    assert (stats.predictions, stats.repeated_predictions, stats.expired_predictions) == (9, 1, 1)
    assert (stats.labels, stats.unmatched_labels, stats.stale_labels) == (4, 0, 0)
    assert [mistake.id for mistake in mistakes(ledger, "missed", 0, 99 * DAY)] == ["labelled"]
    assert ledger.add(as_predictions([Prediction("pruned", DAY + 1)]), None) is None


def test_a_label_that_is_read_anew_withdraws_one_that_has_no_offset(old):
    ledger = opened(old)
    changes(ledger)
    config = make_config(SETTINGS, {"labels": {"fields": {"label": "verdict"}}})
    ledger = Ledger(config, old.parent, ledger.commit())
    ledger.add(None, as_labels([Label("after its label", 10 * DAY, fraud=False)], config))
    assert changes(ledger) == {
        ("after its label", Truth.FRAUD): -1,
        ("after its label", Truth.LEGIT): 1,
    }


def test_a_new_threshold_applies_only_where_the_old_one_explained_every_flag(old):
    ledger = opened(old)
    changes(ledger)
    ledger = Ledger(make_config(SETTINGS, {"threshold": 0.2}), old.parent, ledger.commit())
    replayed = [p for batch in ledger.replay() for p, _, _ in rows_of(batch.binary)]
    assert {p.id for p in replayed if p.flagged} == {"labelled", "waits", "after its label"}
    assert ledger.stats().unknown_decisions == 1


def test_an_attempt_that_was_killed_leaves_no_trace(old, monkeypatch):
    data, config = old.read_bytes(), make_config(SETTINGS)
    migrate_ledger(config, old.parent, MARK)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Folder, "close", lambda _: None)
        patch.setattr("monitor.labels.ledger.disk.sync", interrupt)
        migrate_ledger(config, old.parent, MARK)
    manifest, root = migrate_ledger(config, old.parent, MARK), old.parent / "ledger"
    listed = {root / file.path for file in manifest.files + manifest.waiting}
    assert {path for path in root.rglob("*") if path.is_file()} == listed
    assert old.read_bytes() == data


def interrupt(_):
    raise KeyboardInterrupt


def test_a_file_from_another_time_is_refused(old):
    with pytest.raises(StateError, match="from another time"):
        migrate_ledger(make_config(SETTINGS), old.parent, MARK | {"predictions": 9})
