"""A ledger with a `path`. A folder that is moved away stands for an outage."""

import shutil

import pandas as pd
import pytest
from pyarrow import fs

from monitor.analysis.ledger_snapshot import LedgerSnapshot
from monitor.commands.check.faults import setup_faults
from monitor.config.load import make_config
from monitor.errors import StateError
from monitor.events.batch import Truth
from monitor.labels.ledger import Ledger, folder
from monitor.time import DAY, SECOND
from tests.labels.ledger.plain import Driver, Label, Prediction, config
from tests.support.bucket import ENVIRONMENT, Bucket
from tests.support.mistakes import mistakes
from tests.support.programs import wait_until


def settings(tmp_path, **more):
    return config(ledger={"path": str(tmp_path / "mount/ledger"), "local_mb": 0} | more)


def names(root):
    return {str(path.relative_to(root)) for path in root.glob("[!.]*/*/*")}


@pytest.fixture
def driver(tmp_path):
    """Its one prediction has left the state directory."""
    driver = Driver(tmp_path / "state", settings(tmp_path))
    driver.add(Prediction("a", flagged=False))
    driver.join()
    driver.save()
    driver.restart()
    assert not names(tmp_path / "state/ledger")
    yield driver
    driver.ledger.close()


def unmount(tmp_path):
    (tmp_path / "mount").rename(tmp_path / "elsewhere")
    return lambda: (tmp_path / "elsewhere").rename(tmp_path / "mount")


def test_files_that_have_left_are_joined_merged_and_queried(driver, tmp_path):
    driver.add(Prediction("a"), Prediction("b"), Label("a"))
    assert driver.truths() == {("a", Truth.FRAUD): 1, ("b", Truth.UNLABELLED): 1}
    driver.save()
    driver.restart()
    assert names(tmp_path / "mount/ledger") == {file.path for file in driver.ledger.settled}
    assert len([*tmp_path.glob("state/ledger/.hashes/*")]) == len(driver.ledger.settled) == 2
    assert pd.read_parquet(tmp_path / "mount/ledger/predictions").id.tolist() == ["a", "b"]
    assert [own.id for own in mistakes(driver.ledger, "missed", 0, 10**6 * DAY)] == ["a"]


def test_in_an_outage_saves_go_on_and_joins_wait(driver, tmp_path):
    driver.restart()
    mount = unmount(tmp_path)
    driver.add(Label("a"))
    driver.save()
    wait_until(lambda: "missing" in (driver.ledger.held_up or ""))
    assert not driver.ledger.join_due(100 * SECOND)
    assert not (tmp_path / "mount").exists()
    mount()
    wait_until(lambda: driver.save() or driver.ledger.join_due(200 * SECOND))
    assert driver.truths() == {("a", Truth.FRAUD): 1}


def test_a_join_that_meets_an_outage_waits_for_as_long_as_it_is_told(driver, tmp_path, monkeypatch):
    mounts = [lambda: None, lambda: None, unmount(tmp_path)]
    driver.add(Label("a"))
    driver.save()
    with pytest.raises(StateError, match="last save is intact"):
        driver.join()
    mounts.pop()()
    driver.restart()
    mounts.insert(0, unmount(tmp_path))
    monkeypatch.setattr(folder.time, "sleep", lambda _: mounts.pop()())
    driver.ledger.folder.keep_going = lambda: True
    assert driver.truths() == {("a", Truth.FRAUD): 1}
    assert not mounts


def test_a_state_from_an_older_backup_is_refused_and_nothing_is_deleted(driver, tmp_path):
    backup = driver.saved
    driver.add(Prediction("b"))
    driver.join()
    driver.save()
    driver.ledger.close()
    before, driver.saved = names(tmp_path / "mount/ledger"), backup
    with pytest.raises(StateError, match="missing"):
        driver.restart()
    assert names(tmp_path / "mount/ledger") == before


def test_a_copy_on_another_machine_cannot_delete_what_its_original_has_added(tmp_path):
    state, there = tmp_path / "state", tmp_path / "mount/ledger"
    driver = Driver(state, settings(tmp_path, local_mb=1))
    for name in "ab":
        backup = driver.saved
        shutil.copytree(state, tmp_path / f"before {name}")
        driver.add(Prediction(name))
        driver.join()
        driver.save()
    driver.ledger.close()
    shutil.rmtree(state)
    (tmp_path / "before b").rename(state)
    before, driver.saved = names(there), backup
    with pytest.raises(StateError, match="an older backup"):
        driver.restart()
    assert names(there) == before
    next(there.glob(".*.owner")).unlink()
    driver.restart()
    assert driver.truths() == {("a", Truth.UNLABELLED): 1}


def test_a_path_may_be_added_and_heals_from_the_files_at_hand(tmp_path):
    driver = Driver(tmp_path / "state")
    driver.add(Prediction("a"))
    driver.join()
    driver.save()
    driver.settings = settings(tmp_path, local_mb=1)
    for _ in range(2):
        driver.restart()
        driver.ledger.close()
        assert names(tmp_path / "mount/ledger") == names(tmp_path / "state/ledger") != set()
        shutil.rmtree(tmp_path / "mount")


@pytest.mark.parametrize("path", ["", "state", "state/ledger/far"])
def test_the_path_and_the_state_may_lie_within_each_other(tmp_path, path):
    driver = Driver(tmp_path / "state", settings(tmp_path, path=str(tmp_path / path)))
    driver.add(Prediction("a"))
    driver.join()
    driver.add(Label("a"))
    driver.save()
    for _ in range(3):
        driver.restart()
    assert driver.truths() == {("a", Truth.FRAUD): 1}


def test_the_size_of_the_state_is_without_the_files_that_have_left(driver):
    assert driver.ledger.settled
    assert driver.ledger.stats().size_bytes == 0


def test_a_file_that_is_merged_away_under_a_query_is_no_outage(tmp_path, monkeypatch):
    driver = Driver(tmp_path / "state", settings(tmp_path, local_mb=1))
    for name in "ab":
        rows = LedgerSnapshot(driver.ledger)
        driver.add(Prediction(name))
        driver.join()
        driver.save()
    driver.ledger.close()
    answers = iter([False, True])  # It goes between one look and the next.
    monkeypatch.setattr(driver.ledger.folder, "has_left", lambda _: next(answers))
    rows.hold_youngest()
    assert rows.files
    assert not driver.ledger.folder.fault


def test_a_path_that_does_not_work_is_refused_at_first_without_its_secret(tmp_path):
    with pytest.raises(StateError, match=r"in s9://risk/ledger cannot.*ledger\.path") as error:
        Ledger(settings(tmp_path, path="s9://me:p@hunter2@risk/ledger"), tmp_path)
    assert "hunter2" not in str(error.value)


def test_a_bucket_is_checked_without_writing_there(monkeypatch, tmp_path):
    def fault_of(uri):
        config = make_config({"ledger": {"path": uri}, "state_dir": tmp_path})
        return next(setup_faults(config), None)

    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    with Bucket() as bucket:
        system, uri = bucket.system(), bucket.uri("ledger")
        assert fault_of(uri) is None
        assert not system.get_file_info(fs.FileSelector("risk"))
        assert "there is no bucket typo" in fault_of(uri.replace("risk", "typo"))
        refusal = fault_of(uri.replace("//", "//me:hunter2@"))
    assert "ACCESS_KEY" in refusal
    assert "hunter2" not in refusal
