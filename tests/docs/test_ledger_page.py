"""The ledger's page is held against the files that a backfill leaves."""

import re
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from tests.support.command import monitor

PAGE = (Path(__file__).parents[2] / "docs/ledger.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1]


def backfill(*arguments):
    """Three days, and the first event comes twice."""
    rows = [f"t{n},2026-03-0{1 + n % 3}T09:00:00Z,gbm,0.1,DE," for n in [*range(9), 0]]
    Path("events.csv").write_text("\n".join(["id,timestamp,model,score,country,label", *rows]))
    Path("labels.csv").write_text("id,timestamp,label\nt0,2026-03-20,1\nt1,2026-03-21,1\n")
    assert monitor("backfill", "events.csv", "--set", "segments=country", *arguments).error is None


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_query_runs_and_every_column_is_described():
    backfill("--labels", "labels.csv", "--set", "labels.unlabelled=unknown")
    assert duckdb.connect().sql(block("sql")).fetchall() == [("gbm", 2)]
    predictions = pd.read_parquet("monitor-state/ledger/predictions")
    assert len(predictions) == 9
    described = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| `[^|]*", PAGE, re.M)))
    columns = {*predictions, *pd.read_parquet("monitor-state/ledger/labels")}
    assert {name.replace("FIELD", "country") for name in described} == columns


def test_without_labels_every_row_is_recorded():
    backfill("--set", "ledger.path=record")
    assert len(pd.read_parquet("record/predictions")) == 10
    assert len([*Path("record/predictions").iterdir()]) == 3
