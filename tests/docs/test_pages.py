"""The manual is held against the code."""

import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from docs.generate import regenerated
from monitor import limits
from monitor.config.load import make_config
from monitor.metrics.binary import BINARY
from monitor.summaries.declare import TABLES
from tests.support import sample_reports
from tests.support.streams import scored, window_of

ROOT = Path(__file__).parents[2]
PAGES = {page: page.read_text() for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(name):
    return PAGES[ROOT / "docs" / name]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def source_of(folder):
    return "\n".join(path.read_text() for path in (ROOT / folder).rglob("*.py"))


@each_page
def test_generated_tables_are_current(page):
    assert regenerated(PAGES[page]) == PAGES[page], "run python -m docs.generate"


def assert_exists(target, anchor):
    assert target.exists(), target
    if anchor:
        headings = re.findall(r"^#+ (.*)", PAGES[target], re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        assert_exists((page.parent / path).resolve() if path else page, anchor)


def test_what_the_code_and_the_rules_cite_of_the_manual_exists():
    files = [
        path for own in ("monitor", "deploy", "benchmarks") for path in (ROOT / own).rglob("*")
    ]
    texts = [p.read_text() for p in files if p.suffix in (".py", ".js", ".yml", ".yaml", ".json")]
    cited = re.findall(r"docs/([\w-]+\.md)#?([\w-]*)", "\n".join(texts))
    served = re.findall(r"runbook#(\w+)", "\n".join(texts))
    assert cited
    assert served
    for name, anchor in {*cited, *(("runbook.md", anchor) for anchor in served)}:
        assert_exists(ROOT / "docs" / name, anchor)


def test_the_readme_leads_to_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)", PAGES[ROOT / "README.md"])
    assert set(listed) == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_tests_that_pages_cite_exist():
    cited = set(re.findall(r"`(test_\w+)`", "\n".join(PAGES.values())))
    assert len(cited) > 10
    assert cited <= set(re.findall(r"def (test_\w+)", source_of("tests")))


def test_every_other_series_is_in_the_reference():
    named = set(re.findall(r'\badd\(\s*"(\w+)",', source_of("monitor")))
    assert len(named) > 20
    assert named <= set(re.findall(r"`monitor_(\w+)", "\n".join(PAGES.values())))


def test_the_stated_limits_are_those_in_force():
    for row in (
        f"| Models | {limits.MAX_MODELS} |",
        f"| Values of a segment field | {limits.MAX_SEGMENT_VALUES} |",
        f"| Versions of a model | {limits.MAX_VERSIONS} |",
        f"| Inputs of a model | {limits.MAX_FEATURES:,} |",
        f"| Segments of all models | {limits.MAX_SEGMENTS:,} |",
        f"| Classes of a model | {limits.MAX_CLASSES} |",
        f"| Series in a scrape | {limits.MAX_SERIES:,} |",
        f"| Segments in a report over HTTP | {limits.MAX_REPORT_SEGMENTS:,} |",
    ):
        assert row in text_of("operations.md")


@each_page
def test_example_settings_are_valid(page):
    """Those of two guides are parts of one config, which test_guides.py puts together."""
    left_out = page.name in ("labels.md", "shadow.md", "deployment.md")
    for block in () if left_out else blocks(PAGES[page], "yaml"):
        make_config(YAML(typ="safe").load(block))


def test_every_key_of_the_report_is_described():
    section = text_of("metrics.md").split("## JSON report")[1].split("\n## ")[0]
    report = sample_reports.late()
    parts = report["events"], report["labels"], report["alerts"][0], report["models"]["default"]
    assert set(report).union(*parts) <= set(re.findall(r'[`"](\w+)[`"]', section))


def test_the_example_metric_can_be_added(monkeypatch):
    monkeypatch.setattr(BINARY, "figures", dict(BINARY.figures))
    monkeypatch.setitem(TABLES, "round_amounts", None)  # So that it is removed afterwards.
    exec(*blocks(text_of("architecture.md"), "python"), {})
    columns = scored([0.1], [0.1] * 3, amount=[100, 200, 300, 17.5])
    assert window_of(columns, [2])["round_amount_rate"] == 0.75
