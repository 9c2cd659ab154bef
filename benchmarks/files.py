"""`monitor report` against pandas and scikit-learn, and the commands' start-up. Whole processes."""

import compileall
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import monitor
from benchmarks.data import transactions
from benchmarks.measure import MONITOR, PEERS, heading, row, run

WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}
CASES = [
    ("parquet", 10_000_000, 100),
    ("parquet", 1_000_000, 100),
    ("csv", 10_000_000, 100),
    ("jsonl", 3_000_000, 100),
]
SPARSE = [("parquet", 500_000, 110), ("parquet", 5_000_000, 1100)]
"""Three events a minute."""


def write(folder: Path, kind: str, rows: int, days: float) -> Path:
    path = folder / f"events.{kind}"
    getattr(pl.concat(transactions(rows, days)), WRITERS[kind])(path)
    return path


def compare(folder: Path, scale: float) -> None:
    heading(
        "`report` on", "wall, s", "CPU, s", "peak, MiB", "peer: wall, CPU, peak", "times faster"
    )
    for kind, rows, days in CASES + SPARSE:
        path = write(folder, kind, round(rows * scale), days)
        ours = run([*MONITOR, "report", path, "--json", "--set", "segments=[country]"])
        peer = run([sys.executable, PEERS / "pandas_sklearn.py", path])
        row(
            f"{kind}, {round(rows * scale):,} rows over {days} days",
            f"{ours.wall:.1f}",
            f"{ours.cpu:.1f}",
            f"{ours.peak_mib:.0f}",
            f"{peer.wall:.1f}, {peer.cpu:.1f}, {peer.peak_mib:.0f}",
            f"{peer.wall / ours.wall:.1f}",
        )


def start_up(folder: Path) -> None:
    small = write(folder, "csv", 450, 1)
    large = write(folder, "parquet", 1_000_000, 100)
    heading("command", "wall, s (median of 3)")
    for name, arguments in {
        "`--help`": ["--help"],
        "`report`, 450 rows": ["report", small],
        "`report --html`, 450 rows": ["report", small, "--html", folder / "page.html"],
        "`report --html`, 1,000,000 rows": ["report", large, "--html", folder / "page.html"],
        "`backfill`, 1,000,000 rows": ["backfill", large, f"--set=state_dir={folder}/state"],
    }.items():
        walls = []
        for _ in range(3):
            walls.append(run([*MONITOR, *arguments]).wall)
            shutil.rmtree(folder / "state", ignore_errors=True)
        row(name, f"{statistics.median(walls):.2f}")


def main(scale: float = 1.0) -> None:
    # As pip has done for the peer. A checkout may be set never to write its bytecode.
    compileall.compile_dir(Path(monitor.__file__).parent, quiet=1)
    with TemporaryDirectory() as folder:
        compare(Path(folder), scale)
        start_up(Path(folder))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
