"""What the company's systems emit, under the names that the config gives, and one incident.

Each day is drawn from a seed of its own, so any part of the stream can be made again, alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from monitor.arrays import Ints
from monitor.config.settings import OWN, Config, LabelSource
from monitor.demo.company import LONGEST_DELAY, LabelEvents, decide, labels_of
from monitor.demo.models import CHALLENGER, CHAMPION, FORECAST, Models
from monitor.demo.transactions import CURRENCIES, Transactions, draw
from monitor.time import DAY

BROKEN_FEATURE, BROKEN_COUNTRY = "device_risk", "DE"

_HISTORY_DAYS, _CALM_DAYS, _INCIDENT_DAYS = 57, 2, 21


@dataclass(frozen=True)
class StoryDates:
    start: int
    """A midnight, so that the story is the same whenever it is played."""

    @classmethod
    def ending_at(cls, now: int) -> Self:
        return cls((now // DAY - _HISTORY_DAYS - _CALM_DAYS - _INCIDENT_DAYS) * DAY)

    @property
    def history_end(self) -> int:
        return self.start + _HISTORY_DAYS * DAY

    @property
    def incident(self) -> int:
        """It is never mended."""
        return self.history_end + _CALM_DAYS * DAY


class StoryRows(NamedTuple):
    """In the order of their times."""

    table: pa.Table
    time: Ints

    @classmethod
    def joined(cls, parts: Iterable["StoryRows"]) -> "StoryRows":
        """The parts may be in any order, and have different fields."""
        tables, times = zip(*parts, strict=True)
        time = np.concatenate(times)
        order = np.argsort(time, kind="stable")
        return cls(pa.concat_tables(tables, promote_options="default").take(order), time[order])

    def between(self, after: int, until: int) -> "StoryRows":
        first, stop = np.searchsorted(self.time, [after, until], "right")
        return StoryRows(self.table.slice(first, stop - first), self.time[first:stop])


Stretch = dict[str, StoryRows]
"""The predictions as `OWN`, and each source of labels under its name."""


class Story:
    def __init__(self, config: Config, dates: StoryDates) -> None:
        self.dates, self._config = dates, config
        self._days: dict[int, Stretch] = {}

    def between(self, after: int, until: int) -> Stretch:
        """What is emitted later than `after`, up to and with `until`."""
        start = self.dates.start
        numbers = range(max(after - LONGEST_DELAY - start, 0) // DAY, (until - start) // DAY + 1)
        self._days = {n: self._days.get(n) or self._day(n) for n in numbers}
        return {
            name: StoryRows.joined(day[name].between(after, until) for day in self._days.values())
            for name in (OWN, *self._config.label_sources)
        }

    def truth(self, number: int) -> Transactions:
        return draw(np.random.default_rng([0, number]), self.dates.start + number * DAY)

    def _day(self, number: int) -> Stretch:
        config, day, models = self._config, self.truth(number), _retrained(number // 7)
        lost = (day.country == BROKEN_COUNTRY) & (day.time >= self.dates.incident)
        inputs = day.inputs | {BROKEN_FEATURE: np.where(lost, np.nan, day.inputs[BROKEN_FEATURE])}
        score, currency = models.score(CHAMPION, inputs), [CURRENCIES[own] for own in day.country]
        decision = decide(day, score, config.for_model(CHAMPION).threshold)
        if not config.decisions:  # Nobody would understand them, so none is taken.
            decision[:] = "approve"
        shadow, version = models.score(CHALLENGER, inputs), f"v{number // 7 + 1}"
        common = {"id": _ids(day.time), "country": day.country, "channel": day.channel}
        scored = common | {
            "version": [version] * len(score),
            "score": score,
            "shadow": [{"score": own, "version": version} for own in shadow.tolist()],
            "card": day.card,
            "amount": (day.euros / [config.rates.get(own, 1) for own in currency]).round(2),
            "currency": currency,
            "inputs": pa.StructArray.from_arrays(
                [pa.array(own, from_pandas=True) for own in inputs.values()], [*inputs]
            ),
        }
        scored |= {"decision": decision} if config.decisions else {}
        scored |= (
            {} if config.labels else {"label": pa.array(day.fraud, mask=decision == "decline")}
        )
        forecast = common | {"prediction": models.expected_euros(inputs), "actual": day.euros}
        # The forecast serves a third of the traffic. No two predictions share a time.
        parts = self._of(CHAMPION, day.time, scored), self._of(FORECAST, day.time + 1, forecast, 3)
        verdicts, chargebacks = labels_of(np.random.default_rng([1, number]), day, decision)
        return {OWN: StoryRows.joined(parts)} | {
            name: _labels(own, day, verdicts if name == "verdicts" else chargebacks)
            for name, own in config.label_sources.items()
        }

    def _of(self, model: str, time: Ints, columns: dict[str, Any], every: int = 1) -> StoryRows:
        columns = {"timestamp": _timestamps(time), "model": [model] * len(time)} | columns
        names = dict(self._config.fields)
        table = pa.table({names.get(role) or role: own for role, own in columns.items()})
        return StoryRows(table[::every], time[::every])


@lru_cache(16)
def _retrained(week: int) -> Models:
    return Models(draw(np.random.default_rng([2, week]), 0, days=14))


def _labels(source: LabelSource, day: Transactions, news: LabelEvents) -> StoryRows:
    names, words = source.fields, (source.positive_label or "1", source.negative_label or "0")
    columns = {
        names.id: _ids(day.time[news.about]),
        names.timestamp: _timestamps(news.time),
        names.label: np.where(news.fraud, *words),
    } | ({} if news.reason is None else {"reason": news.reason})
    return StoryRows.joined([StoryRows(pa.table(columns), news.time)])


def _timestamps(time: Ints) -> pa.Array:
    return pa.array(time, pa.timestamp("us", "UTC"))


def _ids(time: Ints) -> pa.Array:
    return pa.array([f"tx-{own}" for own in (time // 1000).tolist()], pa.string())
