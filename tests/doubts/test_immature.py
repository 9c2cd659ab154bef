import numpy as np
import pytest
from pytest import approx

from tests.support.label_feeds import (
    UNKNOWN,
    day_of,
    final,
    model_of,
    reasons,
    simulate,
    weeks,
)
from tests.support.streams import report_of, scored

SLOW = simulate(days=150, frauds=25, recall=0.8, delay=weeks)


def final_recalls(report):
    recalls = (window["recall"] for window in model_of(report)["windows"].values())
    return [recall for recall in recalls if recall is not None]


def test_all_ends_at_the_maturity_line_when_silence_says_nothing():
    feeds = simulate().with_verdicts(True)
    window = final(feeds.report(20, UNKNOWN))
    assert day_of(window["end"]) == approx(13, abs=0.3)
    assert window["recall"] == approx(feeds.recall(window))


def test_a_new_topic_joined_upstream_has_nothing_final_until_its_misses_are_in():
    feeds = simulate(days=190, frauds=50, recall=0.8, delay=weeks)
    *young, old = feeds.joined_upstream([3, 5, 20, 60, 190])
    assert [final_recalls(report) for report in young] == [[]] * 4
    assert reasons(young[0]) == ["misses_unseen"]
    assert reasons(old) == []
    assert final(old)["recall"] == approx(0.8, abs=0.02)


def test_prompt_labels_are_final_from_the_first_event():
    assert final(report_of(scored([0.9] * 500, [0.1] * 500)))["recall"] == 1
    feeds = simulate(days=3, delay=lambda rng, size: np.zeros(size))
    for report in feeds.joined_upstream([0.2, 3]):
        assert (reasons(report), report["maturity_seconds"]) == ([], None)
        assert final(report)["recall"] == approx(feeds.recall(final(report)))


def test_a_stray_from_long_ago_does_not_make_the_fade_look_short():
    export = {name: np.r_[column[:1], column] for name, column in SLOW.joined(150).items()}
    export["timestamp"][0], export["id"][0] = 1e9, -1
    report = report_of(export)
    assert (report["events"]["rejected"], final_recalls(report)) == (0, [])


def test_an_export_whose_misses_fade_out_is_not_final_until_maturity_is_set():
    report = report_of(SLOW.joined(150))
    (doubt,) = model_of(report)["doubts"]
    assert (doubt["reason"], "Set maturity" in doubt["message"]) == ("misses_immature", True)
    assert final_recalls(report) == []
    assert final(report, "7d")["cost"] is None
    assert final(report, "7d")["flag_rate"] > 0
    settled = report_of(SLOW.joined(150), maturity="60d")
    assert reasons(settled) == []
    assert final(settled)["recall"] == approx(0.8, abs=0.03)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("then", [None, 0.95, 1])
def test_a_complete_export_is_no_doubt_even_if_the_model_improves(seed, then):
    feeds = simulate(seed, frauds=20, then=then, change_day=55 + 5 * seed, burst=1 + seed)
    assert reasons(report_of(feeds.joined(np.inf))) == []


@pytest.mark.parametrize("quick", [0.05, 0.3])
def test_a_few_quick_misses_do_not_pass_for_the_maturity(quick):
    def delay(rng, size):
        return np.where(rng.random(size) < quick, rng.random(size), rng.uniform(14, 42, size))

    feeds = simulate(days=12, frauds=100, recall=0.6, delay=delay)
    report = feeds.with_verdicts(feeds.flagged).report(12, {"labels": {"unlabelled": "unknown"}})
    assert final_recalls(report) == []


def test_a_good_model_is_final_at_once_where_every_event_has_had_its_verdict():
    feeds, settings = simulate(days=3, frauds=100, recall=0.98), {"labels": UNKNOWN["labels"]}
    soon = feeds.labelled(True, feeds.time + 0.007)
    for report in soon.reports([0.3, 2], settings):
        assert final(report)["recall"] == approx(feeds.recall(final(report)))
    assert final_recalls(soon.without(feeds.misses).report(2, settings)) == []


def test_a_thin_export_is_doubted_by_the_shape_of_its_fade_or_else_has_wide_intervals():
    doubted = 0
    for seed in range(8):
        feeds = simulate(seed, 150, 10, 0.8, delay=weeks)
        window = final(report := report_of(feeds.joined(150)), "30d")
        if reasons(report) == ["misses_immature"]:
            doubted += 1
        else:
            assert window["misses_unexplained"] > 0
            assert window["recall_interval"][0] < feeds.recall(window)
    assert 4 <= doubted < 8
