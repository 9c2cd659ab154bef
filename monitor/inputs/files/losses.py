"""Refuses an input whose rejects would bias the figures."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from monitor.errors import InputError
from monitor.events.batch import Batch, Truth
from monitor.events.reasons import BIASING_SHARE, ROUNDED_ID

STRAY_REJECTS = 4
"""In one file of several, so that a stray line in a tiny part does not refuse them all."""


class Losses:
    def __init__(self, name: str, negligible: int = 0) -> None:
        """So many rejects are `negligible`, whatever their share."""
        self._name, self._negligible = name, negligible
        self._kept, self._lost = Counter[str](), Counter[str]()
        self._hints: dict[str, str] = {}

    @classmethod
    def of_all(cls, name: str, parts: Iterable[Self]) -> Self:
        whole = cls(name)
        for part in parts:
            whole._kept += part._kept
            whole._lost += part._lost
            whole._hints = part._hints | whole._hints
        return whole

    def add(self, batch: Batch) -> None:
        self._kept["rows"] += batch.size or len(batch.labels or ())
        self._kept["rows"] += sum(map(len, batch.passed_over))
        if batch.labels:
            self._kept["frauds"] += int(batch.labels.fraud.sum())
        elif batch.binary:
            self._kept["frauds"] += int((batch.binary.truth == Truth.FRAUD).sum())
        for rejects in batch.rejects:
            if rejects.reason == ROUNDED_ID:
                raise InputError(f"{self._name}: {rejects.hint}")
            self._lost.update(rows=len(rejects), frauds=int(rejects.fraud.sum()))
            first = f"{rejects.partition.names[0]} row {rejects.offset[0]}"
            self._hints.setdefault(rejects.reason, f"{rejects.reason}, at {first}: {rejects.hint}")

    def judge(self) -> None:
        for what, lost in self._lost.items():
            every = lost + self._kept[what]
            if lost > self._negligible and lost / every >= BIASING_SHARE:
                verdict = f"{lost:,} of its {every:,} {what} cannot be read"
                hints = "\n".join(self._hints.values())
                raise InputError(f"{self._name}: {verdict}, which would bias the figures.\n{hints}")
