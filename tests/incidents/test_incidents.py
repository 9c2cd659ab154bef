import pickle
import socket
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from monitor import Monitor
from monitor.alerts.kinds import KINDS, describe
from monitor.config.load import make_config
from monitor.errors import ConfigError
from monitor.incidents import gather
from monitor.state.schema import Episode, Suspect
from monitor.summaries.table import Series
from monitor.time import DAY, parse_time

START = parse_time("2024-03-01")
DE = Series("m", "country", "DE")


def at(day):
    return None if day is None else START + int(day * DAY)


def episode(alert, opened, resolved=None, paged=None, began=None, **fields):
    times = {"opened": opened, "resolved": resolved, "paged": paged, "change_start": began}
    known = {"model": "m", "baseline": 0.8, "current": 0.4, "pages": paged is not None}
    known |= {"resolution": None if resolved is None else "recovered"}
    return Episode(alert=alert, **{key: at(day) for key, day in times.items()}, **known | fields)


def spans(*episodes, now=100):
    times = ((i.opened, i.paged, i.resolved) for i in gather(episodes, at(now)))
    return [tuple(time and (time - START) / DAY for time in own) for own in times]


def test_overlapping_episodes_are_one_incident_and_a_ticket_becomes_a_page():
    shift, drop = episode("flag_rate_shift", 1, 5), episode("recall_drop", 2, 8, paged=3)
    assert spans(shift, drop, episode("cost_rise", 9)) == [(1, 3, 8), (9, None, None)]
    assert spans(shift, replace(drop, model="other")) == [(1, None, 5), (2, 3, 8)]


def test_a_lasting_ticket_neither_holds_a_page_nor_hides_the_next_nor_is_forgotten():
    lasting, first = episode("score_shift", 1), episode("recall_drop", 2, 4, paged=2)
    assert spans(lasting, first, now=10) == [(1, 2, 4)]
    assert spans(lasting, first, now=11) == [(1, 2, 4), (11, None, None)]
    second = episode("recall_drop", 6, paged=6)
    assert spans(lasting, first, second) == [(1, 2, 4), (6, 6, None)]


@pytest.mark.parametrize("seed", range(30))
def test_what_was_said_live_stands_in_hindsight(seed):
    rng, log = np.random.default_rng(seed), []
    for alert in ("recall_drop", "cost_rise", "score_shift"):
        for opened, resolved in np.sort(rng.choice(range(1, 90), 6, replace=False)).reshape(3, 2):
            paged = rng.integers(opened, resolved) if rng.random() < 0.4 else None
            log.append(episode(alert, opened, resolved, paged))
    final = gather(log, at(100))
    assert len({incident.id for incident in final}) == len(final)
    for now in map(at, range(1, 100, 3)):

        def known(time, now=now):
            return time if time and time <= now else None

        so_far = [
            replace(
                e,
                pages=bool(known(e.paged)),
                paged=known(e.paged),
                resolved=known(e.resolved),
                resolution=known(e.resolved) and e.resolution,
            )
            for e in log
            if known(e.opened)
        ]
        assert [(i.id, i.opened, i.paged, i.resolved) for i in gather(so_far, now)] == [
            (i.id, i.opened, known(i.paged), known(i.resolved)) for i in final if known(i.opened)
        ]


def test_without_timestamps_a_past_page_does_not_make_a_page_of_a_ticket():
    past = episode("recall_drop", None, pages=True, resolution="recovered")
    incidents = gather([past, episode("cost_rise", None)], at(0))
    assert [(i.severity, i.resolved is None) for i in incidents] == [
        ("page", False),
        ("ticket", True),
    ]


def test_no_money_is_counted_twice():
    def costs(*episodes):
        return [incident.extra_cost for incident in gather(episodes, at(100))]

    misses = episode("recall_drop", 2, 9, began=1, extra_cost=1000)
    both = episode("cost_rise", 3, 9, began=2, extra_cost=1100)
    false_alarms = episode("false_positive_rise", 4, 9, extra_cost=200)
    assert costs(misses, both) == [1100]
    assert costs(misses, both, false_alarms) == [1200]
    apart = episode("cost_rise", 20, 22, extra_cost=500)
    assert costs(misses, apart) == [1000, 500]
    assert costs(misses, apart, episode("score_shift", 1, 30)) == [1500]
    assert costs(misses, episode("cost_rise", 20, began=1, extra_cost=1300)) == [1000, 300]
    assert costs(episode("score_shift", 1)) == [None]


def test_causes_are_ranked_and_the_world_is_not_blamed_for_a_worse_model():
    def kinds(*episodes):
        (incident,) = gather(episodes, at(5))
        return [cause.kind for cause in incident.causes]

    parts = {"model": 0.05, "fraud_volume": 0.3, "amounts": 0.75, "mix": -0.1}
    world, drop = (
        episode("cost_rise", 1, parts=parts, segment=DE),
        episode("recall_drop", 2, paged=2),
    )
    assert kinds(world) == ["amounts", "fraud_volume"]
    agrees = episode("flag_rate_shift", 1, parts={"fraud_volume": 1})
    assert kinds(replace(world, segment=None), agrees) == ["fraud_volume", "amounts"]
    assert kinds(world, drop) == []
    assert kinds(world, replace(drop, segment=DE)) == ["segment", "amounts", "fraud_volume"]
    assert kinds(replace(drop, segment=DE, version="v2")) == ["version", "segment"]
    released = replace(drop, version="v2")
    assert kinds(released, replace(released, alert="cost_rise", segment=DE)).count("version") == 1
    assert kinds(episode("labels_stopped", 1), episode("score_shift", 2)) == ["labels"]
    mix = episode("flag_rate_shift", 1, parts={"mix": 0.9, "model": 0.1}, mix_segment=DE)
    assert "most of all in country = DE (90% of the change)" in gather([mix], at(5))[0].description


@pytest.mark.parametrize("alert", KINDS)
def test_words_contradict_neither_the_figures_nor_the_resolution(alert):
    fell = episode(alert, 1, provisional=True)
    assert not any(word in describe(fell) for word in (" rose", "above the"))
    assert not any(word in describe(replace(fell, current=0.9)) for word in (" fell", "below the"))
    assert "Provisional" in describe(fell)
    assert "Provisional" not in describe(replace(fell, resolution="unconfirmed"))


def test_a_collapse_is_the_same_page_live_after_a_restart_and_in_a_backtest():
    rng, size = np.random.default_rng(0), 48_000
    time, fraud = np.sort(rng.integers(START, at(24), size)), rng.random(size) < 0.1
    flagged = rng.random(size) < np.where(fraud, np.where(time < at(20), 0.8, 0.2), 0.01)
    columns = {"timestamp": time, "label": fraud, "score": (flagged + rng.random(size)) / 2}
    backtest, live = Monitor(), Monitor(external_url="https://example.com/m/")
    backtest.update_many(columns)
    seen = set()
    for rows in np.split(np.arange(size), range(39_000, size, 1500)):
        live.update_many({name: column[rows] for name, column in columns.items()})
        seen |= {(own["id"], own["paged"]) for own in live.incidents() if own["paged"]}
        live = pickle.loads(pickle.dumps(live))
    (incident,) = backtest.incidents()
    assert seen == {(incident["id"], incident["paged"])}
    assert {"recall_drop", "cost_rise"} <= set(incident["alerts"])
    missed = np.sum(fraud & ~flagged & (time >= at(20))) - 0.2 * np.sum(fraud & (time >= at(20)))
    assert incident["extra_cost"] == pytest.approx(500 * missed, rel=0.15)
    registry = CollectorRegistry()
    registry.register(live.collector())
    for severity in ("page", "ticket"):
        labels = {"model": "default", "severity": severity}
        assert registry.get_sample_value("monitor_incident", labels) == (severity == "page")


def test_links_lead_to_where_the_page_is_served():
    def url(**settings):
        return make_config(settings).page_url

    assert url() == "http://127.0.0.1:9108"
    assert url(listen="0.0.0.0:80") == url(listen="[::]:80") == f"http://{socket.gethostname()}:80"
    assert url(external_url="https://example.com/m/") == "https://example.com/m"
    for wrong in ("example.com", "https://me:secret@example.com"):
        with pytest.raises(ConfigError, match="external_url"):
            url(external_url=wrong)


def test_the_input_that_is_still_broken_comes_before_one_that_was_mended():
    def broken(name, *times, **more):
        suspect = Suspect(name, None, f"{name} is missing", broke=at(times[0]), lasts=True)
        return episode("feature_shift", *times, suspects=(suspect,), **more)

    shift = episode("flag_rate_shift", 1.5, paged=1.5)
    episodes = [broken("age", 1, 2, paged=1), shift, broken("risk", 3)]
    (incident,) = gather(episodes, at(4))
    assert [cause.name for cause in incident.causes] == ["risk", "age"]
    assert incident.description.count("risk") == 1


def test_a_broken_input_comes_before_one_that_drifted_but_not_before_the_pages_release():
    drifted = Suspect("age", None, "age has drifted", 0.9)
    broken = Suspect("risk", None, "risk is missing", broke=at(2), lasts=True)
    shift = episode("flag_rate_shift", 1, paged=1, suspects=(drifted,), version="v2")
    (incident,) = gather([shift, episode("feature_shift", 2, suspects=(broken,))], at(3))
    assert [cause.name for cause in incident.causes] == ["v2", "risk", "age"]


def test_the_place_of_the_first_cause_is_not_told_again_as_another():
    lost = Suspect("risk", DE, "risk is missing in DE", broke=at(1))
    here = episode("recall_drop", 1, paged=1, segment=DE, suspects=[lost])
    elsewhere = episode("flag_rate_shift", 2, paged=2, segment=DE._replace(value="FR"))
    (incident,) = gather([here, elsewhere], at(5))
    assert [cause.kind for cause in incident.causes] == ["feature", "segment", "segment"]
    assert incident.also == ["a change in country = FR"]
