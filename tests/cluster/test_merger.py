"""Envelopes into a pipeline, with no broker, against a pipeline that is given the events."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from monitor.cluster import parts
from monitor.cluster.envelope import Range, deltas_topic, fingerprints, pack
from monitor.cluster.gather import joined
from monitor.cluster.merger import Merger
from monitor.cluster.prediction_topics import PredictionTopics
from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.errors import ConfigError
from monitor.events.batch import Batch, Text
from monitor.events.fingerprints import NO_FINGERPRINT
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.labels.ledger import Ledger
from monitor.limits import MAX_CLASSES, MAX_MODELS, MAX_SEGMENT_VALUES
from monitor.outputs.report import report
from monitor.state.schema import State
from monitor.time import DAY, SECOND
from tests.support.streams import NOW, START, assert_same, fraud_stream

NAME = "predictions/0"


def batch_of(table, start, stop, config):
    batch = table_to_batch(table.slice(start, stop - start), config, NOW, first_offset=start)
    return batch.with_predictions(
        lambda _, events: replace(events, partition=Text.repeat(NAME, len(events)))
    )


def pipeline_of(config):
    ledger = Ledger(config) if config.keeps_ledger else None
    return Pipeline(config, State(entity_key=b"sixteen bytes ok"), ledger=ledger)


def rows_in(pipeline):
    pipeline.join(NOW, now=True)
    files, read = pipeline.ledger.settled, pipeline.ledger.folder.read
    return [row for file in files for row in read(file).to_pylist()]


class Merging:
    def __init__(self, columns, **settings):
        self.table, self.config = pa.table(columns), make_config(settings)
        self.pipeline = pipeline_of(self.config)
        self.topics = PredictionTopics(self.config.kafka, {NAME: Position(0)})
        self.merger = Merger(self.config, self.topics)
        self.clock, self.courses = [], {}

    def envelope(self, start, stop, config=None):
        config = config or self.config
        batch = batch_of(self.table, start, stop, config)
        envelope, clocks = pack(
            batch, {NAME: Range(start, stop, "", self.clock)}, config, self.courses
        )
        self.clock = clocks.predictions[NAME]
        return envelope

    def merge(self, envelope):
        """What became of it."""
        before = dict(self.merger.outcomes)
        self.merger.merge(envelope, self.pipeline)
        self.pipeline.advance(NOW, dict(self.topics.positions))
        return next((name for name, n in self.merger.outcomes.items() if n > before[name]), None)

    def assert_as_one_process(self, cuts):
        single = pipeline_of(self.config)
        for start, stop in pairwise([0, *cuts, len(self.table)]):
            assert self.merge(self.envelope(start, stop)) == "applied"
            single.add(batch_of(self.table, start, stop, self.config), "topic")
            single.advance(NOW, {NAME: Position(stop)})
        if single.ledger:
            assert rows_in(self.pipeline) == rows_in(single) != []
        merged = report(self.pipeline.snapshot())
        assert_same(merged, report(single.snapshot()))
        assert self.pipeline.checkpoint().names == single.checkpoint().names
        return merged


def test_values_past_the_limit_are_pooled_as_in_one_process():
    stream = fraud_stream(1, 2000, days=2)
    shops = np.random.default_rng(1).integers(0, 2 * MAX_SEGMENT_VALUES, 2000).astype(str)
    merging = Merging(stream.append_column("shop", [shops]), segments=["country", "shop"])
    merged = merging.assert_as_one_process([100, 900])
    shown = merged["models"]["a"]["windows"]["all"]["segments"]["shop"]
    assert "(other)" in shown
    assert len(shown) <= MAX_SEGMENT_VALUES + 1


def test_versions_and_entities_merge():
    stream = fraud_stream(1, 2000, days=3).append_column("card", [np.arange(2000) // 3])
    fields = {"version": "country", "entity": "card"}
    merging = Merging(stream.drop_columns("weight"), fields=fields)
    model = merging.assert_as_one_process([100, 900])["models"]["a"]
    assert len(model["versions"]) == 3
    assert model["windows"]["24h"]["card_precision"] > 0


LATE = {"labels": {"unlabelled": "unknown", "retention": "1d"}}


@pytest.mark.parametrize("settings", [LATE, {"ledger": {}}])
def test_the_ledger_gets_the_rows_that_one_process_would_write(settings):
    """With repeats, labels inside predictions, keyed entities and pooled values."""
    rng, stream = np.random.default_rng(1), fraud_stream(1, 2000, days=1)
    for name, values in ("id", 1500), ("card", 300), ("shop", 2 * MAX_SEGMENT_VALUES):
        stream = stream.append_column(name, [rng.integers(0, values, 2000).astype(str)])
    fields = {"entity": "card", "version": "country"}
    merging = Merging(stream, segments=["shop"], fields=fields, **settings)
    merging.assert_as_one_process([100, 900])
    assert {row.get("pooled_shop") for row in rows_in(merging.pipeline)} >= {True, False}


def test_a_delta_that_reaches_into_a_pruned_period_is_owed():
    times = [START + day * 86400 for day in range(10) for _ in range(10)] + [START]
    columns = {"id": np.arange(101) % 100, "timestamp": times, "score": [0.1] * 101}
    merging = Merging(columns, **LATE)
    assert merging.merge(merging.envelope(0, 100)) == "applied"
    merging.pipeline.ledger.prune((START + 86400) * SECOND)
    assert merging.merge(merging.envelope(100, 101)) == "expired"


@pytest.mark.parametrize(("keeping_up", "day"), [(False, 1), (True, 9)])
def test_a_partition_with_few_labels_holds_nothing_back_once_deltas_keep_up(keeping_up, day):
    pipeline = pipeline_of(config := make_config(LATE))
    columns = {"id": [1, 2], "timestamp": [START + 86400, START + 9 * 86400]}
    pipeline.add(batch_of(pa.table(columns | {"score": [0.1] * 2}), 0, 2, config), "topic")
    labels = table_to_batch(pa.table(columns | {"label": [1] * 2}), config, NOW, labels=True).labels
    partitions = Text(np.arange(2), (NAME, "predictions/1"))
    pipeline.add(Batch(labels=replace(labels, partition=partitions)), "topic")
    trailing = dict.fromkeys(partitions.names, Position(3, lag=5))
    pipeline.advance(NOW, trailing, keeping_up=keeping_up)
    assert pipeline.snapshot().progress.label_watermark == START * SECOND + day * DAY


def test_batches_with_and_without_ids_are_gathered():
    config, columns = make_config({}), {"score": [0.5], "label": [1], "timestamp": [START]}
    with_id, without = (
        batch_of(pa.table(columns | more), 0, 1, config) for more in ({"id": ["a"]}, {})
    )
    for batches in [with_id, without], [without, with_id]:
        fingerprints = joined(batches).binary.fingerprint
        assert sorted(fingerprints) == [with_id.binary.fingerprint[0], NO_FINGERPRINT]


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_other_tasks_merge(task):
    prediction, actual = np.random.default_rng(2).integers(0, 9, (2, 900))
    columns = {"prediction": prediction, "actual": actual, "timestamp": START + np.arange(900)}
    Merging(columns, task=task).assert_as_one_process([300, 301])


def test_lateness_is_measured_across_envelopes():
    rng, size = np.random.default_rng(3), 40_000
    fraud = rng.random(size) < 0.05
    flagged = fraud & (rng.random(size) < 0.7)
    times = START + np.linspace(0, 60 * 86400, size) - (fraud & ~flagged) * 3 * 86400
    merging = Merging({"timestamp": times, "score": flagged * 0.9, "label": fraud})
    alone = np.flatnonzero(fraud & ~flagged)[::120]  # Only the clock shows that these are late.
    merging.assert_as_one_process(sorted({*alone.tolist(), *(alone + 1).tolist()}))
    assert 3 * DAY <= merging.pipeline.snapshot().progress.maturity < 5 * DAY


def test_a_leap_ahead_in_time_is_taken_back():
    days = np.r_[np.linspace(0, 5, 500), np.linspace(90, 90.1, 30), np.linspace(5, 6, 300)]
    merging = Merging({"timestamp": START + days * 86400, "score": 0 * days, "label": days < 0})
    merging.assert_as_one_process([500, 530, 600])
    assert merging.pipeline.clock == (START + 6 * 86400) * SECOND


@pytest.fixture
def merging():
    """With offsets 0 to 99 counted."""
    merging = Merging(fraud_stream(4, 400))
    assert merging.merge(merging.envelope(0, 100)) == "applied"
    return merging


@pytest.mark.parametrize("offsets", [(0, 100), (20, 60)])
def test_an_old_delta_is_dropped(merging, offsets):
    assert merging.merge(merging.envelope(*offsets)) == "old"
    assert (merging.pipeline.counts.accepted, merging.topics.uncovered) == (100, {})


def with_range(envelope, **changes):
    return replace(envelope, ranges={NAME: replace(envelope.ranges[NAME], **changes)})


MISFITS = {
    "overlap": lambda own: own.envelope(99, 200),
    "gap": lambda own: own.envelope(101, 200),
    "format": lambda own: replace(own.envelope(100, 200), format=99),
    "settings": lambda own: own.envelope(100, 200, make_config({"threshold": 0.4})),
    "incomplete": lambda own: replace(own.envelope(100, 200), contents=b""),
    "no_clock": lambda own: with_range(own.envelope(100, 200), latest=[]),
}


@pytest.mark.parametrize("outcome", MISFITS)
def test_a_delta_that_does_not_fit_is_left_uncovered_and_not_counted(merging, outcome, caplog):
    assert merging.merge(MISFITS[outcome](merging)) == outcome
    assert merging.topics.uncovered == {NAME: 200}
    assert merging.topics.positions[NAME].next_offset == merging.pipeline.counts.accepted == 100
    assert ("(threshold)" if outcome == "settings" else "cannot be merged") in caplog.text


def test_only_a_delta_that_reaches_into_a_backfill_is_owed(merging):
    merging.pipeline.add(batch_of(merging.table, 250, 260, merging.config), "backfill")
    merging.pipeline.checkpoint()
    assert merging.merge(merging.envelope(100, 200)) == "applied"
    assert merging.merge(merging.envelope(200, 300)) == "backfilled"


def names(count):
    return [f"name-{number}" for number in range(count)]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"model": names(MAX_MODELS + 1), "score": [0.5] * (MAX_MODELS + 1)}, {}),
        (dict.fromkeys(["prediction", "actual"], names(MAX_CLASSES + 1)), {"task": "multiclass"}),
    ],
)
def test_a_name_past_the_limit_is_left_to_admission(columns, settings):
    size = len(next(iter(columns.values())))
    merging = Merging(columns | {"timestamp": [START] * size, "label": [1] * size}, **settings)
    assert merging.merge(merging.envelope(0, size - 1)) == "applied"
    assert merging.merge(merging.envelope(size - 1, size)) == "no_place"


def test_a_model_keeps_its_task(merging):
    columns = {"timestamp": [START], "model": ["a"], "prediction": [2.5], "actual": [3.0]}
    envelope = Merging(columns).envelope(0, 1)
    assert (
        merging.merge(with_range(envelope, start=100, stop=101, latest=merging.clock)) == "no_place"
    )


def test_a_cut_log_is_followed_and_a_deleted_namesake_is_not(merging):
    cut = pack(Batch(), {NAME: Range(100, 80, leader_epoch=3)}, merging.config, {})[0]
    merging.merge(cut)
    assert merging.topics.positions[NAME] == Position(80, None, leader_epoch=3)
    assert merging.topics.status.resets == 1
    assert merging.merge(with_range(merging.envelope(80, 200), topic_id="deleted")) == "old"


def test_only_what_is_own_to_a_process_may_differ():
    own = {"listen": "127.0.0.1:1", "state_dir": "elsewhere", "kafka": {"bootstrap_servers": "k:1"}}
    assert fingerprints(make_config(own)) == fingerprints(make_config({}))
    raw = {"score_scale": "raw"}
    assert fingerprints(make_config(raw)) != fingerprints(make_config(raw | {"threshold": 0.5}))


@pytest.mark.parametrize("settings", [{}, {"cluster": {"deltas_topic": "predictions"}}])
def test_deltas_need_a_topic_of_their_own(settings):
    with pytest.raises(ConfigError, match=r"cluster\.deltas_topic"):
        deltas_topic(make_config(settings))


def test_interleaved_parts_are_put_together(merging, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 1000)
    large, small = merging.envelope(100, 400), merging.envelope(100, 101)
    first, *others = parts.split(large)
    halfway = parts.split(large)[1:]
    records = [first, *halfway, *parts.split(small), *others]
    assembly = parts.Assembly()
    done = [assembly.add(offset, record) for offset, record in enumerate(records[:-1])]
    assert list(filter(None, done)) == [(1 + len(halfway), small)]
    assert assembly.first_offsets() == [0]
    assert assembly.add(len(records) - 1, records[-1]) == (0, large)
    assert max(map(len, records)) < 1100
