import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import permutations
from types import SimpleNamespace

import pytest

from monitor.errors import ConfigError, MonitorError, StateError
from monitor.events.batch import NO_OFFSET, Truth
from monitor.labels.ledger import Ledger
from monitor.time import DAY, MINUTE, SECOND, UNDATED
from tests.labels.ledger.plain import Driver, Label, Prediction, as_predictions, config, nonzero
from tests.support.mistakes import mistakes


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_reversed_label_gives_the_same_steps_in_any_order(order):
    events = [Prediction("a", DAY), Label("a", 40 * DAY), Label("a", 50 * DAY, fraud=False)]
    driver = Driver()
    for index in order:
        driver.add(events[index])
        driver.join()
    assert {(p.time, known, p.truth): n for (p, known), n in nonzero(driver.sums).items()} == {
        (DAY, DAY, Truth.UNLABELLED): 1,
        (DAY, 40 * DAY, Truth.UNLABELLED): -1,
        (DAY, 40 * DAY, Truth.FRAUD): 1,
        (DAY, 50 * DAY, Truth.FRAUD): -1,
        (DAY, 50 * DAY, Truth.LEGIT): 1,
    }


def test_new_predictions_are_counted_at_once_even_after_their_label(driver):
    driver.add(Label("a"))
    new = driver.ledger.add(as_predictions([Prediction("a"), Prediction("b")]), None)
    assert new.id.to_pylist() == ["a", "b"]
    [correction] = driver.ledger.join()
    assert correction.offset.tolist() == [NO_OFFSET, NO_OFFSET]


def test_a_repeat_is_counted_at_once_and_taken_back_by_the_join(driver):
    driver.add(Prediction("a", 1), Prediction("a", 2))
    assert len(nonzero(driver.sums)) == 2
    driver.join()
    assert nonzero(driver.sums) == {(Prediction("a", 1), 1): 1}


def test_a_dated_label_overrides_an_undated_one_that_was_read_before_it(driver):
    driver.add(Prediction("a"), Prediction("b"), Label("b", 40), Label("a", UNDATED, False))
    driver.add(Label("a", 40), Label("b", UNDATED, False))
    assert driver.truths() == {("a", Truth.FRAUD): 1, ("b", Truth.LEGIT): 1}
    assert [mistake.id for mistake in mistakes(driver.ledger, "missed", 0, 9)] == ["a"]


def test_of_undated_labels_the_later_file_wins(driver):
    driver.add(Prediction("a", UNDATED), Label("a", UNDATED, True, 9, "z.csv"))
    driver.add(Label("a", UNDATED, False, 1, "a.csv"))
    assert driver.truths() == {("a", Truth.LEGIT): 1}


def test_a_join_is_due_after_a_pause_that_grows_with_the_ledger(driver):
    assert not driver.ledger.join_due(0)
    driver.add(Prediction("a"))
    assert driver.ledger.join_due(0)
    driver.join()
    driver.add(Label("a"))
    ended = 7 * SECOND
    assert not driver.ledger.join_due(ended)
    for rows, pause in (1, SECOND), (5 * 10**8, MINUTE), (10**11, 4 * MINUTE):
        driver.ledger.settled[0].rows = rows
        assert [driver.ledger.join_due(ended + pause + off) for off in (-1, 0)] == [False, True]


def test_mistakes_come_largest_first_with_their_details():
    driver = Driver(settings=config(segments=["country"]))
    odd, segments = "'; DROP TABLE labels; --", (("country", "DE"),)
    for name, amount in [("none", None), ("small", 5.0), (odd, 900.0)]:
        driver.add(Prediction(name, 7, odd, None, amount=amount, segments=segments), Label(name))
    driver.join()
    found = mistakes(driver.ledger, "missed", 7, 7, model=odd)
    assert [(m.id, m.amount) for m in found] == [(odd, 900), ("small", 5), ("none", None)]
    assert mistakes(driver.ledger, "missed", 0, 9, limit=1) == [
        SimpleNamespace(
            version=None,
            id=odd,
            model=odd,
            time=7,
            score=None,
            amount=900,
            segments=dict(segments),
            label_time=40,
        )
    ]
    assert mistakes(driver.ledger, "missed", 0, 9, model="another") == []


def test_mistakes_of_one_segment_are_found_however_the_fields_were_ordered():
    driver, odd = Driver(settings=config(segments=["billed", "sent"])), "DE' OR true; {0}"
    for name, amount, segments in [
        ("largest", 9, {"billed": "FR", "sent": odd}),
        ("first", 3, {"billed": odd, "sent": "FR"}),
        ("second", 2, {"sent": "FR", "billed": odd}),
        ("swapped", 8, {"sent": odd, "billed": "FR"}),
        ("lacking", 7, {"sent": odd}),
    ]:
        driver.add(Prediction(name, amount=amount, segments=(*segments.items(),)), Label(name))
    driver.join()
    driver.save()

    def ids(*segment, limit=9):
        return [m.id for m in mistakes(driver.ledger, "missed", 0, 9, limit=limit, segment=segment)]

    assert ids("billed", odd) == ["first", "second"]
    assert ids("billed", odd, limit=1) == ["first"]
    assert ids("sent", odd) == ["largest", "swapped", "lacking"]
    assert ids("sent", "NO") == []
    with pytest.raises(ConfigError, match="billed"):
        ids("biled", "FR")


@pytest.mark.parametrize(("unlabelled", "count"), [("legit", 1), ("unknown", 0)])
def test_silence_makes_a_false_alarm_only_where_it_means_legit(unlabelled, count):
    driver = Driver(settings=config(unlabelled))
    driver.add(Prediction("a", flagged=True))
    driver.join()
    assert len(mistakes(driver.ledger, "false_alarm", 0, 9, mature_until=9)) == count


@pytest.mark.parametrize(("kind", "limit"), [("caught", 1), ("missed", -1), ("missed", 10**9)])
def test_a_wrong_request_for_mistakes_is_refused(driver, kind, limit):
    with pytest.raises(ConfigError):
        mistakes(driver.ledger, kind, 0, 9, limit=limit)


def test_four_clients_list_mistakes_during_intake_and_pruning(driver):
    def take_in():
        for number in range(25):
            driver.add(*[Prediction(str(number), 100 + number)] * 2, Label(str(number), 200))
            driver.join()
            driver.ledger.prune(number + 80)
            driver.save()

    def ask():
        while not intake.done():
            with suppress(MonitorError):  # At worst, the request fails.
                found = mistakes(driver.ledger, "missed", 0, 999)
                assert len({(m.id, m.label_time) for m in found if m.label_time == 200}) == len(
                    found
                )

    with ThreadPoolExecutor(5) as pool:
        intake = pool.submit(take_in)
        for done in [intake, *(pool.submit(ask) for _ in range(4))]:
            done.result()
    assert driver.truths() == {(str(number), Truth.FRAUD): 1 for number in range(25)}


def test_a_reader_sees_its_save_and_fails_cleanly_once_that_is_gone(tmp_path):
    driver = Driver(tmp_path / "a [folder]*")
    driver.add(Prediction("a"), Label("a"))
    driver.join()
    driver.save()
    driver.add(Prediction("b"), Label("b"))
    driver.join()
    manifest = driver.ledger.commit()
    reader = Ledger(config(), driver.directory, driver.saved[0], read_only=True)
    assert [mistake.id for mistake in mistakes(reader, "missed", 0, 9)] == ["a"]
    driver.ledger.saved()
    with pytest.raises(StateError, match="Ask again"):
        mistakes(reader, "missed", 0, 9)
    reader.close()
    assert len(mistakes(Ledger(config(), driver.directory, manifest), "missed", 0, 9)) == 2


def test_a_day_keeps_few_files_however_often_it_is_saved(driver):
    for number in range(64):
        driver.add(Prediction(f"a{number}", 1), Prediction(f"b{number}", DAY))
        driver.join()
        driver.save()
    for day in ("1970-01-01", "1970-01-02"):
        assert 1 <= len([*(driver.directory / "ledger/predictions" / day).iterdir()]) <= 4


def test_a_temporary_ledger_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    driver = Driver()
    driver.add(Prediction("a"), Label("a"))
    driver.save()
    driver.ledger.close()
    assert list(tmp_path.iterdir()) == []


def test_the_ledger_can_be_imported_without_duckdb():
    code = "import sys, monitor.labels.ledger; sys.exit('duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
