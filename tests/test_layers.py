"""Imports point one way, as the table of folders in the architecture page has it."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_folder_imports_only_from_those_below_it():
    table = (ROOT / "docs/architecture.md").read_text().split("## Folders")[1].split("##")[0]
    rows = [re.findall(r"`(\w+)`", row) for row in re.findall(r"^\| (`.*?) \|", table, re.M)]
    depth = {folder: number for number, row in enumerate([*rows, ["errors"]]) for folder in row}
    for path in ROOT.glob("monitor/*/**/*.py"):
        own = path.relative_to(ROOT).parts[1]
        imported = re.findall(r"^\s*from monitor(?:\.| import )(\w+)", path.read_text(), re.M)
        assert [name for name in imported if name != own and depth[name] <= depth[own]] == [], path


def test_the_engine_loads_nothing_of_kafka_http_or_storage():
    code = "import sys, monitor.engine.engine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"kafka", "waitress", "sqlite3", "duckdb", "river", "pandas"} & set(loaded)
