"""The guides are followed as they are written, and show what their commands print."""

import json
import os
import re
import shlex
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from ruamel.yaml import YAML

from monitor.commands.demo import SETTINGS
from monitor.config.load import load_config
from tests.docs.test_pages import blocks, text_of
from tests.support.command import monitor
from tests.support.company import Company

COMPANY_GUIDES = ("labels.md", "shadow.md", "incidents.md", "threshold.md", "monthly-report.md")


def follow(page, **settings):
    """Runs each `console` block. Three dots stand for output that is left out."""
    for block in blocks(text_of(page), "console"):
        command, shown = block.split("\n", 1)
        with patch.dict(os.environ, COLUMNS="100"):
            printed, error = monitor(*shlex.split(command)[2:], **settings)
        assert error is None
        excerpts = (re.escape(" ".join(own.split())) for own in shown.split("...\n"))
        assert re.search(".*".join(excerpts), " ".join(printed.split())), f"{command}\n{printed}"


def narrowed(whole, like):
    if not isinstance(like, dict) or not like:
        return whole
    return {key: narrowed(whole[key], part) for key, part in like.items()}


def test_a_topic_can_be_connected(tmp_path, monkeypatch, mock_broker):
    monkeypatch.chdir(tmp_path)
    text = text_of("getting-started.md")
    Path("monitor.yaml").write_text(*blocks(text, "yaml"))
    (events,) = blocks(text, "json")
    Path("scores.jsonl").write_text(events)
    topic = mock_broker.create_topic(name="fraud-scores")
    mock_broker.produce(topic, events.splitlines(), partition=0)
    servers, options = mock_broker.bootstrap_servers, mock_broker.options
    follow("getting-started.md", kafka__bootstrap_servers=servers, kafka__options=options)

    example = json.loads(*blocks(text_of("metrics.md"), "json"))
    real = monitor("report", "scores.jsonl", "-c", "monitor.yaml", "--json").json()
    assert narrowed(real, example) == example


def test_chargebacks_can_be_added_to_that_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = text_of("getting-started.md"), text_of("labels.md")
    config = blocks(first, "yaml")[0].replace(" label: is_fraud,", "") + blocks(second, "yaml")[0]
    Path("monitor.yaml").write_text(config)
    events = pd.DataFrame(map(json.loads, blocks(first, "json")[0].splitlines()))
    events.drop(columns="is_fraud").assign(id=["a", "b", "c"]).to_parquet("scores.parquet")
    Path("chargebacks.csv").write_text("transaction_id,reported_at\nb,2026-03-20T09:00:00Z\n")
    command = shlex.split(re.search(r"`monitor (report .*?)`", second)[1])
    labels = monitor(*command, "--json").json()["labels"]
    assert (labels["received"], labels["unmatched"]) == (1, 0)


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """The demo's company, with the config that the guides build up. Their first block is an
    alternative to it, and their last would accept the incident."""
    parts = [block for page in COMPANY_GUIDES for block in blocks(text_of(page), "yaml")][1:-1]
    with chdir(tmp_path_factory.mktemp("company")):
        Path("monitor.yaml").write_text("".join(parts))
        company = Company(load_config(Path("monitor.yaml"), []), 60)
        company.export_history(60)
        follow(COMPANY_GUIDES[0])
        yield company


def test_the_config_of_the_guides_is_the_demos(company):
    read = YAML(typ="safe").load
    assert read(Path("monitor.yaml")) == read(SETTINGS)


@pytest.mark.parametrize("page", COMPANY_GUIDES[1:])
def test_the_commands_print_what_the_guide_shows(company, page):
    follow(page)


def test_the_true_recall_is_as_stated(company):
    month = "'2026-01-02T00:00Z' <= timestamp < '2026-02-01T00:00Z'"
    recall = (company.events.query(f"truth and {month}").decision != "approve").mean()
    assert f"`30d` is {recall:.3f}." in " ".join(text_of("labels.md").split())


def test_the_python_examples_run(company, capsys):
    exec("\n".join(blocks(text_of("python-api.md"), "python")), names := {})
    assert names["countries"].events.sum() == len(company.events)
    assert "BinnedROCAUC: 9" in capsys.readouterr().out
