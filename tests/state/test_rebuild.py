"""After `monitor rebuild`, a state is what a fresh run with the right settings makes."""

import json
import shutil
import signal
import subprocess
import sys
from functools import cache

import pyarrow.parquet as pq
import pytest

from monitor.config.load import make_config
from monitor.errors import StateError
from monitor.service.stored import rebuild
from tests.state.topics import LABELS, changes, run, topics
from tests.support.command import monitor
from tests.support.process import Monitor
from tests.support.streams import START, assert_same

LEDGER = {"ledger": {}}
LATE = {"labels": LABELS, "maturity": "3d"}
WORDS = {"fields": {"decision": "action"}}
CLASSES = {"positive_label": "bad", "negative_label": "good"}
SWAPPED = {"positive_label": "good", "negative_label": "bad"}
VERDICTS = {"labels": LABELS | {"fields": {"label": "verdict"}}}
BLOCKED = {"labels": LABELS | {"flagged": "blocked"}}
DECLINED, REVIEWED = {"flagged_values": ["decline"]}, {"flagged_values": ["decline", "review"]}
RULES = {"approve": "passed", "review": "allowed", "decline": "allowed"}
WRONG_AND_RIGHT = {
    "threshold": (LEDGER, {"threshold": 0.2}, {}),
    "threshold, late": (LATE, {"threshold": 0.2}, {}),
    "a model's threshold": (LEDGER, {}, {"models": {"default": {"threshold": 0.6}}}),
    "flagged_values": (LEDGER | WORDS, REVIEWED, DECLINED),
    "flagged_values, late": (LATE | WORDS, REVIEWED, DECLINED),
    "class names": (LEDGER | {"fields": {"label": "verdict"}}, SWAPPED, CLASSES),
    "class names, late": (LATE | VERDICTS, SWAPPED, CLASSES),
    "label field": (LATE, {"labels": LABELS | {"fields": {"label": "disputed"}}}, {}),
    "policy": (LATE, BLOCKED, {}),
    "shadow": (LATE | WORDS | {"decisions": RULES}, {}, {"models": {"default": {"shadow": True}}}),
    "decisions": (LATE | WORDS, {"decisions": RULES | {"review": "blocked"}}, {"decisions": RULES}),
}


def rebuilt(folder, settings):
    rebuild(make_config({"windows": ["7d"], "state_dir": folder} | settings), lambda _: None)


@pytest.mark.parametrize("run_first", [False, True])
@pytest.mark.parametrize("case", WRONG_AND_RIGHT)
def test_it_equals_a_fresh_run(case, run_first, tmp_path):
    shared, wrong, right = WRONG_AND_RIGHT[case]
    right, expected = shared | right, fresh(json.dumps(shared | right))
    assert expected["alerts"]
    assert run(tmp_path, shared | wrong, 30)["models"] != expected["models"]
    if run_first:
        assert changes(run(tmp_path, right, 32)) or case == "label field"
    rebuilt(tmp_path, right)
    assert_same(run(tmp_path, right), expected)


@cache
def fresh(settings):
    return run(None, json.loads(settings))


def test_labels_can_be_added_to_a_state_with_a_ledger(tmp_path):
    run(tmp_path, LEDGER, 30, labelled=False)
    rebuilt(tmp_path, LATE)
    assert_same(run(tmp_path, LATE), fresh(json.dumps(LATE)))


def test_what_no_ledger_has_is_kept_and_named(tmp_path, caplog):
    run(tmp_path, {}, 27.5, others=True)
    before = run(tmp_path, LEDGER, others=True)
    assert before["events"]["rejected"]
    assert {own["model"] for own in before["alerts"]} == {"default", "value"}
    rebuilt(tmp_path, LEDGER)
    after = run(tmp_path, LEDGER, others=True)
    assert_same(after["events"], before["events"])
    assert_same(after["models"]["value"], before["models"]["value"])
    assert_same(after["models"]["default"]["windows"], before["models"]["default"]["windows"])
    assert "recall_drop" in after["models"]["default"]["firing"]
    assert "earlier" not in caplog.text.partition("Not rebuilt")[2]
    assert "the history before 2026-01-29T00:00:00Z" in caplog.text
    assert "only binary models: ['value']" in caplog.text

    lower = LEDGER | {"threshold": 0.2, "windows": ["7d", "30d"]}
    rebuilt(tmp_path, lower)
    after = run(tmp_path, lower, others=True)
    (message,) = changes(after)
    assert "up to 2026-01-28T23:59:59" in message
    assert "new state_dir" in message
    week, expected = (
        own["models"]["default"]["windows"]["7d"] for own in (after, run(None, lower))
    )
    assert_same(week, expected)


def test_without_a_ledger_it_says_what_to_do(tmp_path):
    assert "--set state_dir" in monitor("rebuild", state_dir=tmp_path / "none").error
    run(tmp_path, {}, 3)
    assert "Add `ledger: {}`" in monitor("rebuild", state_dir=tmp_path).error
    assert "new state_dir" in monitor("rebuild", state_dir=tmp_path, ledger="{}").error


def test_settings_that_would_reject_stored_rows_change_nothing(tmp_path):
    settings = LEDGER | WORDS | DECLINED
    before = run(tmp_path, settings)
    with pytest.raises(StateError, match="nothing has been changed"):
        rebuilt(tmp_path, LEDGER | WORDS)
    assert_same(run(tmp_path, settings), before)


KILLED_AT = """
import os, pkgutil, sys
from monitor.commands.cli import main
owner, step, call = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
original, calls = getattr(owner, step), []
def killing(*arguments):
    calls.append(1)
    return os.kill(os.getpid(), 9) if len(calls) == call else original(*arguments)
setattr(owner, step, killing)
main()
"""


@pytest.mark.parametrize(
    ("owner", "step", "call", "is_new"),
    [
        ("monitor.engine.pipeline:Pipeline", "add", 20, False),
        ("monitor.state.database:Database", "save", 1, False),
        ("monitor.labels.ledger.folder:Folder", "saved", 2, True),
    ],
)
def test_a_kill_leaves_the_old_state_or_the_new(owner, step, call, is_new, tmp_path):
    old, right = run(tmp_path / "state", LATE | {"threshold": 0.2}), fresh(json.dumps(LATE))
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps(LATE | {"windows": ["7d"], "state_dir": str(tmp_path / "state")}))
    command = [sys.executable, "-c", KILLED_AT, owner, step, str(call), "rebuild", "-c", config]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    if not is_new:
        copy = shutil.copytree(tmp_path / "state", tmp_path / "copy")
        assert_same(run(copy, LATE | {"threshold": 0.2}), old)
        assert monitor("rebuild", "-c", config).error is None
    assert_same(run(tmp_path / "state", LATE), right)
    files = (tmp_path / "state/ledger/predictions").rglob("*.parquet")
    assert sum(pq.read_metadata(file).num_rows for file in files) == right["events"]["accepted"]


def test_a_state_that_a_broker_fed_equals_a_fresh_run(broker, tmp_path):
    names = {name: broker.create_topic() for name in ("predictions", "labels")}
    rows = {name.split("/")[0]: table.to_pylist() for name, table in topics(late=True).items()}
    for name, topic in names.items():
        broker.produce(topic, [row for row in rows[name] if row["timestamp"] < START + 40 * 86400])
    settings = LATE | {"labels": LABELS | {"topics": [names["labels"]]}, "windows": ["7d"]}
    settings["kafka"] = broker.settings(names["predictions"]).model_dump(exclude_none=True)
    ends = fresh(json.dumps(LATE))["models"]["default"]["windows"]["all"]

    def report_of(folder, **more):
        with Monitor("run", settings=settings | more | {"state_dir": tmp_path / folder}) as process:

            def has_read_all():
                result = process.report()
                model = result["models"].get("default", {})
                window = model.get("windows", {}).get("all", {})
                is_whole = all(window.get(key) == ends[key] for key in ("end", "events"))
                return is_whole and model["firing"] and result  # Alerts fire once caught up.

            result = process.wait_until(has_read_all)
            process.terminate()
        return {key: result[key] for key in ("models", "alerts")}

    report_of("wrong", threshold=0.2)
    rebuilt(tmp_path / "wrong", settings)
    assert_same(report_of("wrong"), report_of("fresh"))
