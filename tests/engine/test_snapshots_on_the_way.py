"""What is kept from one snapshot to the next must leave no trace in the figures."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from monitor.commands.demo import SETTINGS
from monitor.config.load import load_config, make_config
from monitor.config.settings import OWN
from monitor.events.progress import Position
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import DAY, HOUR, SECOND
from tests.support.company import START, Company
from tests.support.streams import NOW, assert_same, feed, fraud_stream

DAYS = 36


def test_the_last_report_is_the_same_however_many_came_before():
    config = load_config(SETTINGS, [])
    company = Company(config, DAYS)
    cuts = [START, *(START + DAYS * DAY - hours * HOUR for hours in (30, 9, 5))]

    def last_report(watched):
        with open_pipeline(config) as stored:
            pipeline = stored.pipeline
            for start, stop in pairwise(cuts):
                for name, rows in company.emitted.items():
                    table = rows.between(start - 1, stop - 1).table
                    labels = name != OWN and (name,)
                    pipeline.add(table_to_batch(table, config, NOW, labels=labels))
                pipeline.advance(NOW)
                if watched:
                    report(pipeline.snapshot())
            return report(pipeline.snapshot())["models"]

    unseen = last_report(watched=False)
    assert unseen["champion"]["projected"]
    assert_same(last_report(watched=True), unseen)


def test_late_labels_for_days_long_mature_show_in_a_projection_at_once():
    rng, rows = np.random.default_rng(0), 10_000
    time, fraud = START // SECOND + np.sort(rng.uniform(0, 3 * 86400, rows)), rng.random(rows) < 0.2
    events = pa.table({"id": range(rows), "timestamp": time, "score": 0.8 * fraud})
    labels = events.drop("score").append_column("label", [np.ones(rows, int)])
    late = labels.filter(~fraud)[2000:2500].set_column(1, "timestamp", [[time[-1]] * 500])
    legit = {"unlabelled": "legit", "flagged": "allowed"}
    with open_pipeline(make_config({"maturity": "1h", "labels": legit})) as stored:
        pipeline, recalls = stored.pipeline, []
        feed(pipeline, events)
        for table in pa.concat_tables([labels.filter(fraud), late[:100]]), late[100:]:
            feed(pipeline, table, labels=True)
            pipeline.advance(NOW)
            recalls.append(pipeline.snapshot().outlook["default"].projected["7d"].recall)
    assert recalls == pytest.approx(fraud.sum() / (fraud.sum() + np.array([100, 500])), abs=0.01)


def test_repeats_that_wait_for_a_join_are_not_judged():
    events = fraud_stream(0, 40_000, days=20).drop(["model", "weight", "label"])
    events = events.append_column("id", [np.arange(len(events))])
    last_days = events[-4000:]
    flagged_again = last_days.filter(last_days["score"].to_numpy() > 0.5)
    legit = {"unlabelled": "legit", "flagged": "allowed"}
    at_the_end = {"events/0": Position(1, lag=0)}
    with open_pipeline(make_config({"maturity": "30d", "labels": legit})) as stored:
        pipeline = stored.pipeline
        pipeline.advance(NOW, at_the_end)
        feed(pipeline, events)
        pipeline.join(NOW, now=True)
        pipeline.advance(NOW, at_the_end)
        feed(pipeline, pa.concat_tables([flagged_again] * 3))
        pipeline.advance(NOW, at_the_end)
        snapshot = pipeline.snapshot()
    assert snapshot.counts.accepted > len(events)
    assert snapshot.alerts.detectors["default", "flag_rate_shift"] == "watching"
    assert not snapshot.alerts.episodes
