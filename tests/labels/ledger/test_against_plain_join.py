"""Any order, batching and history of crashes gives what a plain join in memory gives."""

import random
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

from monitor.events.batch import Truth
from monitor.labels.ledger import disk, files, folder, hashes, join, ledger, steps
from monitor.time import DAY, HOUR, UNDATED
from tests.labels.ledger.plain import (
    Driver,
    Label,
    Prediction,
    config,
    first_copies,
    nonzero,
    plain_join,
    verdicts,
    with_shared_fates,
)
from tests.support.mistakes import mistakes

TICK = DAY // 20
LABEL_TIMES = [UNDATED, 50 * TICK, 110 * TICK, 120 * TICK]
FIELD_LISTS = [(), ("country",), ("channel", "country"), ("country", "channel")]


def stream(rng):
    """Few ids and few times, so that repeats, reversals and ties are common."""
    ids = [f"{'é' * rng.randrange(12)}{number}" for number in range(40)]
    predictions = [
        Prediction(
            id=rng.choice(ids[:32]),
            time=rng.randrange(100) * TICK,
            model=rng.choice(["gbm", "net"]),
            score=rng.choice([None, rng.random()]),
            flagged=rng.random() < 0.5,
            amount=rng.choice([None, rng.random(), rng.random()]),
            weight=rng.choice([1.0, 10.0]),
            partition=f"predictions/{rng.randrange(3)}",
            truth=rng.choice([Truth.UNLABELLED, Truth.WITHHELD]),
        )
        for _ in range(70)
    ]
    labels = [
        Label(rng.choice(ids[6:]), rng.choice(LABEL_TIMES), rng.random() < 0.5, offset)
        for offset in range(110)
    ]
    events = predictions + labels
    events += rng.sample(events, 30)
    rng.shuffle(events)
    return events


def segmented(event, fields, rng):
    if isinstance(event, Label):
        return event
    return event._replace(segments=tuple((field, rng.choice("abc")) for field in sorted(fields)))


def run(driver, events, rng):
    while (position := len(driver.events)) < len(events):
        batch = events[position : position + rng.randrange(1, 40)]
        driver.add(*(segmented(event, driver.settings.segments, rng) for event in batch))
        for action in rng.choices(["join", "save", "crash", "crash in save"], [4, 5, 1, 1], k=2):
            if action == "join":
                driver.join()
                assert nonzero(driver.sums) == plain_join(driver.events)
            elif action == "save":
                driver.save()
            elif driver.directory:
                if action == "crash in save":
                    driver.ledger.commit()
                driver.settings = config(segments=rng.choice(FIELD_LISTS))
                driver.restart()
    driver.join()


def check(driver):
    assert nonzero(driver.sums) == plain_join(driver.events)
    predictions, latest = first_copies(driver.events), verdicts(driver.events)
    labels = [event for event in driver.events if isinstance(event, Label)]
    known = {prediction.id for prediction in predictions}
    stats = driver.ledger.stats()
    assert stats.predictions == len(predictions)
    assert stats.repeated_predictions == len(driver.events) - len(labels) - len(predictions)
    assert stats.labels == len(labels)
    assert stats.unmatched_labels == sum(label.id not in known for label in labels)
    hours = Counter()
    for label in labels:
        for column, counts in enumerate(
            (1, label.fraud, label.id not in known, label.fraud and label.id not in known)
        ):
            hours["feed", max(label.time // HOUR * HOUR, UNDATED), column] += counts
    assert nonzero(hours) == nonzero(
        {
            (*hour[:2], n): count
            for hour in stats.unmatched_by_time
            for n, count in enumerate(hour[2:])
        }
    )
    if driver.directory:
        driver.save()
        stored = pq.read_table(driver.directory / "ledger/predictions", columns=["model", "id"])
        assert sorted(zip(*stored.to_pydict().values(), strict=True)) == sorted(
            (p.model, p.id) for p in predictions
        )

    def is_wrong(prediction):
        if latest[prediction.id]:
            return latest[prediction.id][-1][1] != prediction.flagged
        mature = prediction.time < 60 * TICK
        return prediction.flagged and prediction.truth == Truth.UNLABELLED and mature

    for kind, flagged in [("missed", False), ("false_alarm", True)]:
        found = mistakes(driver.ledger, kind, 10 * TICK, 90 * TICK, mature_until=60 * TICK)
        assert sorted(
            (m.model, m.id, m.time, *sorted(m.segments.items())) for m in found
        ) == sorted(
            (p.model, p.id, p.time, *p.segments)
            for p in with_shared_fates(predictions)
            if p.flagged == flagged and 10 <= p.time / TICK <= 90 and is_wrong(p)
        )


@pytest.fixture(params=["as shipped", "tiny limits", "colliding hashes"])
def _conditions(request, monkeypatch):
    if request.param == "tiny limits":
        monkeypatch.setattr(join, "PASS_ROWS", 20)
        monkeypatch.setattr(steps, "CHUNK_ROWS", 6)
        monkeypatch.setattr(files, "SLICE_ROWS", 25)
        monkeypatch.setattr(disk, "GROUP_ROWS", 3)
        for module in (files, folder, ledger):
            monkeypatch.setattr(module, "FILE_ROWS", 16)
    if request.param == "colliding hashes":
        real = hashes.hash_ids
        monkeypatch.setattr(hashes, "hash_ids", lambda ids: real(ids) % np.uint64(5) << 12)


@pytest.mark.usefixtures("_conditions")
@pytest.mark.parametrize("seed", range(5))
def test_shuffles_duplicates_reversals_and_crashes(seed, tmp_path):
    rng = random.Random(seed)
    driver = Driver(tmp_path if seed else None, config(segments=rng.choice(FIELD_LISTS)))
    run(driver, stream(rng), rng)
    check(driver)
    driver.ledger.close()
