"""How a check is declared. The gauge's series and the reference page follow from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints, sum_into
from monitor.config.settings import Config, Task
from monitor.doubts.doubt import ALWAYS, Doubt
from monitor.events.batch import Outcome
from monitor.events.policy import Policy
from monitor.events.progress import Progress
from monitor.labels.delays import Delays
from monitor.labels.ledger import LedgerStats
from monitor.metrics.fact import Fact
from monitor.metrics.figures import help_of
from monitor.metrics.tasks import TASKS
from monitor.summaries.history import Span
from monitor.summaries.store import Store
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series, Table
from monitor.summaries.totals import LazySummary


class Buckets(NamedTuple):
    starts: Ints
    events: Floats
    """By outcome and bucket."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """All that a check may read about one model."""

    model: str
    task: Task
    config: Config
    progress: Progress
    first_seen: int
    totals: Mapping[Span, LazySummary]
    """Of every window, maybe without segments. `ALWAYS` is among them."""
    final: Span
    """Of the final window `all`."""
    trend: Summary
    store: Store
    delays: Delays
    ledger: LedgerStats | None
    outdated: Sequence["Grounds"] = ()
    """What changed settings spoil. The spans of `all` depend on it, so it is known beforehand."""

    def over_time(self, name: str) -> Table:
        """The model's rows of one of the trend's tables, which have the key `bucket`."""
        return self.trend[name].of(Series(self.model))

    @property
    def policy(self) -> Policy:
        return Policy.of(self.config)

    @cached_property
    def mature(self) -> Buckets:
        """A binary model's events in the final window `all`."""
        return self.until(self.final.end)

    def until(self, end: int) -> Buckets:
        rows = self.over_time("outcomes")
        within = (rows["bucket"] >= self.final.start) & (rows["bucket"] < end)
        rows = rows.take(within & (rows["events"] != 0))
        starts, bucket = np.unique(rows["bucket"], return_inverse=True)
        cell = (2 * rows["truth"].astype(int) + rows["flagged"]) * len(starts) + bucket
        return Buckets(starts, sum_into((len(Outcome), len(starts)), cell, rows["events"]))


class Grounds(NamedTuple):
    message: str
    period: Span = ALWAYS
    spoils: Fact = Fact.NONE
    """Where it is not what the check declares."""
    concerns: Callable[[Span], bool] | None = None


Find = Callable[[Context], Iterable[Grounds]]


class Check(NamedTuple):
    reason: str
    meaning: str
    find: Find
    spoils: Fact
    tasks: tuple[Task, ...]
    refuses: bool
    needs_events: bool
    """It has nothing to say of a model until one of its events has been counted."""
    any_period: bool
    """It can judge a period that is no window, later on: it reads nothing that changes."""


CHECKS: list[Check] = []


def check(
    spoils: Fact,
    *,
    tasks: tuple[Task, ...] = ("binary",),
    refuses: bool = False,
    needs_events: bool = True,
    any_period: bool = False,
) -> Callable[[Find], Find]:
    """The function's name is the doubt's reason, and its docstring the meaning."""

    def declare(find: Find) -> Find:
        reason, meaning = find.__name__, help_of(find)
        CHECKS.append(
            Check(reason, meaning, find, spoils, tasks, refuses, needs_events, any_period)
        )
        return find

    return declare


def find_doubts(context: Context, checks: Iterable[Check] = CHECKS) -> Iterator[Doubt]:
    counted = bool(context.over_time(TASKS[context.task].table))
    for each in (own for own in checks if counted or not own.needs_events):
        for found in each.find(context) if context.task in each.tasks else ():
            yield Doubt(
                model=context.model,
                reason=each.reason,
                message=found.message,
                spoils=found.spoils or each.spoils,
                period=found.period,
                concerns=found.concerns,
                refuses=each.refuses,
            )
