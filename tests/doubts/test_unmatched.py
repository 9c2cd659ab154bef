from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from monitor import Monitor
from tests.support.streams import START, report_of

DAY = 86400
LATE = {"labels": {"unlabelled": "legit", "flagged": "allowed", "all_fraud": True}}


@pytest.fixture
def events():
    """Forty days. Catches are confirmed within the hour, and misses after one to five days."""
    rng, rows = np.random.default_rng(1), 4000
    time, fraud = np.sort(START + rng.uniform(0, 40 * DAY, rows)), rng.random(rows) < 0.3
    flagged = rng.random(rows) < np.where(fraud, 0.7, 0.05)
    known = time + np.where(flagged, 3600, rng.uniform(DAY, 5 * DAY, rows))
    columns = {"id": range(rows), "timestamp": time, "score": (rng.random(rows) + flagged) / 2}
    return pd.DataFrame(columns | {"fraud": fraud, "flagged": flagged, "known": known})


def judged(predictions, labelled):
    with closing(Monitor(LATE, maturity="7d")) as monitor:
        monitor.update_many(predictions)
        frauds = labelled[labelled.fraud & (labelled.known < START + 40 * DAY)]
        monitor.update_labels(id=frauds.id, timestamp=frauds.known)
        result = monitor.report()
    model = result["models"]["default"]
    return [doubt["reason"] for doubt in model["doubts"]], model["windows"], result["alerts"]


@pytest.mark.parametrize("catches_too", [True, False])
def test_labels_that_begin_after_the_predictions(events, catches_too):
    kept = (events.known > START + 20 * DAY) | (events.flagged & (not catches_too))
    doubts, windows, alerts = judged(events, events[kept])
    assert (doubts, windows["all"]["recall"], alerts) == (["labels_began_late"], None, [])
    assert windows["7d"]["recall"] == pytest.approx(0.7, abs=0.07)


def test_a_model_that_missed_nothing_at_first_has_only_got_worse(events):
    first = events.fraud & (events.timestamp < START + 20 * DAY)
    events.loc[first, "score"], events.loc[first, "known"] = 0.9, events.timestamp + 3600
    doubts, _, alerts = judged(events, events)
    assert not doubts
    assert "recall_drop" in [own["alert"] for own in alerts]


def test_an_id_that_many_transactions_share(events):
    assert judged(pd.concat([events, events]), events)[0] == []
    doubts, windows, _ = judged(shared := events.assign(id=events.id % 3000), shared)
    assert ("ids_not_unique" in doubts, windows["all"]["recall"]) == (True, None)


def test_rejected_predictions_whose_labels_say_fraud(events):
    def with_rejects(rows):
        return judged(events.assign(score=events.score.mask(rows, 70)), events)[0]

    assert with_rejects(events.fraud & (events.id % 5 == 0)) == ["events_rejected"]
    assert with_rejects(~events.fraud & (events.id % 12 == 0)) == []


def test_a_few_labels_of_which_none_matches(events):
    frauds = events[events.fraud][-60::8]
    assert judged(events, frauds.assign(id=-frauds.id))[:2] == (["labels_match_nothing"], {})


def test_a_shadow_whose_frauds_are_rejected(events):
    events["other"] = events.score.mask(events.fraud & (events.id % 4 == 0), 70)
    shadow = {"models": {"new": {"shadow": True, "fields": {"score": "other"}}}}
    with closing(Monitor(LATE | shadow, maturity="7d")) as monitor:
        monitor.update_many(events)
        monitor.update_labels(id=events.id[events.fraud], timestamp=events.known[events.fraud])
        doubts = [model["doubts"] for model in monitor.report()["models"].values()]
    assert [[own["reason"] for own in each] for each in doubts] == [[], ["events_rejected"]]


@pytest.mark.parametrize("rows", [(0, 1000), (1500, 2500), (3000, 4000)])
def test_a_join_upstream_that_writes_zeros_and_a_fraud_that_really_ends(events, rows):
    def doubts(frame):
        model = report_of(frame)["models"]["default"]
        return [own["reason"] for own in model["doubts"]], model["windows"]["all"]["precision"]

    lost = events.fraud & events.id.between(*rows)
    assert doubts(events.assign(label=events.fraud & ~lost)) == (["frauds_vanished"], None)
    assert doubts(events.assign(label=events.fraud)[~lost].reset_index(drop=True))[0] == []


def test_a_source_whose_rare_word_for_fraud_is_misspelt(events):
    sources = {"desk": {"topics": ["a"], "positive_label": "fruad", "negative_label": "fine"}}
    sources["bank"] = {"topics": ["b"], "all_fraud": True}
    labels = {"unlabelled": "legit", "flagged": "allowed", "sources": sources}
    verdicts = events[~events.fraud | (events.id % 9 == 0)]
    with closing(Monitor(labels=labels, maturity="7d")) as monitor:
        monitor.update_many(events)
        for rows, source in (events[events.fraud], "bank"), (verdicts, "desk"):
            words = {"label": np.where(rows.fraud, "fraud", "fine")} if source == "desk" else {}
            monitor.update_labels(id=rows.id, timestamp=rows.known, source=source, **words)
        (doubt,) = monitor.report()["models"]["default"]["doubts"]
    assert "labels.sources.desk.positive_label" in doubt["message"]
