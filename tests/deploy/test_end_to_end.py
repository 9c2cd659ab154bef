"""From Kafka through two replicas, Prometheus and Alertmanager to a webhook."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from monitor.alerts.status import AlertStatus
from monitor.config.load import make_config
from monitor.outputs.prometheus.families import Families
from monitor.service.endpoints import Endpoints
from monitor.service.published import Published
from monitor.service.serve import listening
from monitor.state.schema import Episode
from monitor.summaries.table import Series
from monitor.time import HOUR
from tests.support.process import Monitor, Server
from tests.support.prometheus import TOKEN, Alertmanager, Pager, Prometheus, promtool
from tests.support.streams import START, finish, pipeline_of

EVENTS = 20_000
SHOP = '<b>"{{ $value }}" %s \\'


def stream(seed, recall):
    rng = np.random.default_rng(seed)
    fraud = rng.random(EVENTS) < 0.05
    flagged = rng.random(EVENTS) < np.where(fraud, recall, 0.01)
    score = (flagged + rng.random(EVENTS)) / 2
    rows = zip(score.tolist(), fraud.tolist(), strict=True)
    return [{"model": "gbm", "score": score, "label": label} for score, label in rows]


def confusion(events):
    names = {(True, True): "tp", (True, False): "fp", (False, True): "fn", (False, False): "tn"}
    return dict(Counter(names[event["score"] >= 0.5, event["label"]] for event in events))


def scraped(prometheus, replica):
    found = prometheus.query(f'monitor_confusion{{instance="{replica.address}", window="all"}}')
    return {labels["outcome"]: value for labels, value in found}


def test_a_collapse_pages_once_and_a_crash_loses_nothing(broker):
    topic = broker.create_topic(partitions=3)
    kafka = broker.settings(topic).model_dump(exclude_none=True)
    sent = []

    def send(events):
        broker.produce(topic, events)
        sent.extend(events)

    def await_exact_counts():
        for replica in crashing, steady:
            replica.wait_until_accepted(len(sent))
            prometheus.wait_until(lambda r=replica: scraped(prometheus, r) == confusion(sent), 30)

    with ExitStack() as stack:
        pager = stack.enter_context(Pager())
        alertmanager = stack.enter_context(Alertmanager(pager))
        crashing, steady = (
            Monitor("run", settings={"kafka": kafka}, token=TOKEN) for _ in range(2)
        )
        prometheus = stack.enter_context(Prometheus(crashing, steady, alertmanager=alertmanager))
        send(stream(1, recall=0.8))
        broker.produce(topic, [b"not JSON", None])
        stack.enter_context(crashing)
        stack.enter_context(steady)
        await_exact_counts()
        counted = time.time()
        crashing.wait_until(
            lambda: (
                (crashing.metrics().value("monitor_state_saved_timestamp_seconds") or 0) > counted
            )
        )

        # It dies with some events saved, some counted but not saved, and some yet to be sent.
        send(stream(2, recall=0.8))
        crashing.wait_until_accepted(EVENTS + 1)
        crashing.kill()
        assert pager.notices() == []
        send(stream(3, recall=0.3))
        pager.wait_until(lambda: _notices(pager, "page"), what="a page")
        crashing.start()
        assert crashing.metrics().value("monitor_events_accepted_total") >= EVENTS
        await_exact_counts()

        firing = 'monitor_alert{alert="recall_drop"} == 1'
        prometheus.wait_until(lambda: len(prometheus.query(firing)) == 2, what="both to fire")
        time.sleep(3)  # Long enough for a second page, if there were to be one.
        assert len(prometheus.query('ALERTS{alertname="ModelRecallDrop"}')) == 1
        assert [r["lastError"] for r in _rules(prometheus) if r["health"] != "ok"] == []
        assert crashing.get("/metrics", headers={}).status == 401
        scrape, samples = crashing.get("/metrics").text, crashing.metrics()
        (incident,), pages = steady.report()["incidents"], _notices(pager, "page")

    assert samples.value("monitor_events_accepted_total") == len(sent)
    rejected = samples.by("reason", "monitor_events_rejected_total")
    assert +Counter(rejected) == {"invalid_json": 1, "tombstone": 1}
    promtool("check", "metrics", text=scrape)

    assert {"recall_drop", "cost_rise"} <= set(incident["alerts"])
    assert [(page.status, page.alert) for page in pages] == [("firing", "ModelIncident")]
    assert pages[0].url.endswith(f"/#incident={incident['id']}")
    words = pages[0].description.split()
    assert words[:3] == ["Recall", "fell", "from"]
    baseline, current = (float(word.rstrip("%,.")) for word in (words[3], words[5]))
    assert 75 < baseline < 85
    assert 20 < current < 55


def test_a_ticket_becomes_one_page_whatever_joins_it_and_however_its_words_change():
    """The monitor's own series and routes, for a log of episodes that the test writes."""
    snapshot = finish(pipeline_of({"score": [0.1, 0.9], "label": [0, 1]}))
    server, episodes = Server(), []
    config = make_config({"listen": server.address})
    service = SimpleNamespace(own_metrics=Families, unhealthy=None, not_ready=None)

    def publish(alert=None, **fields):
        if alert:
            opened = START + len(episodes) * HOUR
            known = {"model": "default", "baseline": 0.8, "current": 0.4, "opened": opened}
            paged = opened if fields.get("pages") else None
            episodes.append(Episode(alert=alert, paged=paged, **known | fields))
        firing = {(e.model, e.alert): True for e in episodes} or {("default", "cost_rise"): False}
        alerts = AlertStatus(tuple(episodes), firing)
        service.published = Published(replace(snapshot, config=config, alerts=alerts), None)

    def settle(words):
        def heard():
            alerts = alertmanager.get("/api/v2/alerts").json()
            return any(words in a["annotations"]["description"] for a in alerts)

        prometheus.wait_until(heard, what=words)
        time.sleep(2.5)  # Over two of Alertmanager's rounds.
        return [n for n in pager.notices() if n.alert.startswith("Model")]

    publish()
    with ExitStack() as stack:
        stack.enter_context(listening(Endpoints(service).routes, config))
        pager = stack.enter_context(Pager())
        alertmanager = stack.enter_context(Alertmanager(pager))
        prometheus = stack.enter_context(Prometheus(server, alertmanager=alertmanager))
        publish("flag_rate_shift", segment=Series("default", "shop", SHOP))
        (ticket,) = settle("flag rate fell")
        publish("recall_drop", pages=True, version="v2", predecessor="v1", extra_cost=1000)
        _, page = settle("Recall fell")
        publish("cost_rise", pages=True, current=2, extra_cost=2500)
        assert settle("Extra cost: 2,500. Roll back") == [ticket, page]
        assert len(prometheus.query('ALERTS{alertname=~"Model.*", alert!=""}')) == 3
        address, anchor = page.runbook_url.split("#")
        assert f'id="{anchor}"' in server.get(address.removeprefix(server.url)).text

    assert (ticket[:3], page[:3]) == tuple(
        (to, "firing", "ModelIncident") for to in ("ticket", "page")
    )
    assert f"for shop = {SHOP}." in ticket.description
    assert page.description == (
        "Recall fell from 80% to 40%. Likely cause: release v2, which differs from v1. "
        "Extra cost: 1,000. Roll back to v1."
    )
    assert ticket.url == page.url == f"{server.url}/#incident={episodes[0].id}"


def _notices(pager, receiver):
    return [notice for notice in pager.notices() if notice.receiver == receiver]


def _rules(prometheus):
    return [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
