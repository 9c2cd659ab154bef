"""What a whole process costs, and a table to show it in."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PEERS = Path(__file__).parent / "peers"
MONITOR = [sys.executable, "-m", "monitor"]


class Cost(NamedTuple):
    events: int
    cpu: float
    wall: float
    peak_mib: float

    def less(self, start_up: "Cost") -> "Cost":
        """Without what a short run of the same program costs."""
        events, cpu, wall = (ours - its for ours, its in zip(self[:3], start_up[:3], strict=True))
        return Cost(int(events), cpu, wall, self.peak_mib)

    @property
    def rate(self) -> float:
        """Events per CPU-second."""
        return self.events / self.cpu


def peak_mib(pid: int) -> float:
    """Not `ru_maxrss`, which starts at the size of the process that forked it."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0.0)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(command: Sequence[object], events: int = 0) -> Cost:
    started, peak = time.perf_counter(), 0.0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, peak_mib(process.pid))
        time.sleep(0.005)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(events, ended[2].ru_utime + ended[2].ru_stime, time.perf_counter() - started, peak)


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
