"""A batch as the tables see it: grouped once, into cells that each table regroups."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from monitor.arrays import Array, Bools, Floats, Groups, Ints, constant, group_rows, log_odds
from monitor.config.settings import Config
from monitor.events.batch import Batch, BinaryEvents, Events, Text, Truth
from monitor.events.policy import Policy
from monitor.events.reader import per_model
from monitor.summaries.layout import Layout, layout_at
from monitor.time import HOUR, MINUTE

MOMENTS = ("events", "weight", "amount", "unpriced", "weight2", "weight2_amount", "amount2")
"""The count, Σw, Σw·amount, the weight with no amount, Σw², Σw²·amount and Σ(w·amount)²: all that
a cost and its interval need, at any prices."""

_ORDINARY_BITS = 24
_SMALLEST_LIKELIHOOD = np.finfo(float).eps
_SUREST = 1e-7
"""Scores of 0 and 1 need finite log-odds. This is as near as a float32 gets."""

E = TypeVar("E", bound=Events)


class Scored(IntEnum):
    NO = 0
    PROBABILITY = 1
    RAW = 2


class EventCells(NamedTuple, Generic[E]):
    """Events that agree in period, model, segments and `keys`, with their sums."""

    example: E
    """One event of each cell."""
    keys: dict[str, Array]
    sums: dict[str, Floats]


@dataclass(frozen=True)
class Source:
    batch: Batch
    config: Config
    clock: int
    """It may be behind the stream's: buckets are then only finer than they need be."""
    late: bool = True
    """Labels may come late. Where they are known not to, cohorts are not worth their cost."""

    def bucket(self, times: Ints) -> Ints:
        return self._layout.starts(times)

    @cached_property
    def _layout(self) -> Layout:
        return layout_at(self.clock, self.config)

    @cached_property
    def binary_buckets(self) -> Groups:
        assert self.batch.binary
        return group_rows([self.bucket(self.batch.binary.time)])

    def piece(self, times: Ints) -> Ints:
        """The bucket, for a table that has no trend."""
        return self._layout.of_pieces.starts(times)

    @cached_property
    def period(self) -> int:
        """The finest that an alert needs."""
        every = (self.config, *self.config.models.values())
        return MINUTE if any(own.alerts.has_limits for own in every) else HOUR

    def cells(self, events: E, keys: dict[str, Array], sums: dict[str, Array]) -> EventCells[E]:
        is_binary = events is self.batch.binary
        buckets = self.binary_buckets.of_row if is_binary else self.bucket(events.time)
        names = (text.codes for text in (events.model, *events.segments.values()))
        groups = group_rows([events.time // self.period, buckets, *keys.values(), *names])
        example = events.take(groups.example)
        own = {name: key[groups.example] for name, key in keys.items()}
        return EventCells(example, {"bucket": self.bucket(example.time)} | own, groups.sums(sums))

    @cached_property
    def binary(self) -> EventCells[BinaryEvents] | None:
        if not (events := self.batch.binary):
            return None
        unscored = np.isnan(events.score)
        keys = {"outcome": events.outcome, "unscored": unscored, "magnitude": self.magnitude}
        if self.decisions:
            keys |= {
                "decision": self.decisions.codes,
                "above": events.score >= self.thresholds(events),
            }
        score = np.where(unscored, 0, events.score) if unscored.any() else events.score
        error = np.abs(score - (events.truth == Truth.FRAUD)).clip(0, 1)
        count, weight = self.moments["events"], self.moments["weight"]
        sums = {
            "unpriced_events": _masked(count, np.isnan(events.amount)),
            "decided": _masked(count, np.asarray(events.decided)),
            "score": weight * score,
            "margin": self.margin,
            "squared_error": weight * error * error,
            "log_loss": weight * -np.log((1 - error).clip(_SMALLEST_LIKELIHOOD, 1)),
        }
        cells = self.cells(events, keys, self.moments | sums)
        model = cells.example.model
        scales = np.where(self.is_raw(events), Scored.RAW, Scored.PROBABILITY)[model.codes]
        cells.keys["scored"] = np.where(cells.keys.pop("unscored"), Scored.NO, scales)
        shadow = per_model(self.config, model, lambda m: m.shadow)
        cells.sums["decided"] = np.where(shadow, 0, cells.sums["decided"])
        return cells

    @cached_property
    def expects_decisions(self) -> bool:
        return (
            bool(Policy.of(self.config).rules) or "decision" in self.config.fields.model_fields_set
        )

    @cached_property
    def decisions(self) -> Text | None:
        """Of each binary event. None where none has one, and the settings expect none."""
        events = self.batch.binary
        if events and events.decision and (self.expects_decisions or np.any(events.decided)):
            return Policy.of(self.config).named(events.decision)
        return None

    def thresholds(self, events: Events) -> Floats:
        return per_model(self.config, events.model, lambda m: m.threshold)

    @cached_property
    def moments(self) -> dict[str, Array]:
        """Of each binary event."""
        events = self.batch.binary
        return moments(events.weight, events.sign, events.amount) if events else {}

    @cached_property
    def margin(self) -> Floats:
        """Of each binary event, weighted: how far its score is above the threshold, in log-odds."""
        events = self.batch.binary
        assert events is not None
        raw, model = self.is_raw(events), events.model.codes
        limits = np.array([self.config.for_model(name).threshold for name in events.model.names])
        margin = log_odds(events.score, _SUREST)
        if raw.any():
            margin = np.where(raw[model], events.score, margin)
        margin -= np.where(raw, limits, log_odds(limits, _SUREST))[model]
        margin[np.isnan(margin)] = 0
        weighted: Floats = margin * self.moments["weight"]
        return weighted

    @cached_property
    def magnitude(self) -> Ints:
        """Of each binary event: 0, unless its weight or amount is so large that, once a label has
        taken it back, rounding would have wiped out the sums beside it."""
        sums = self.moments["weight"], self.moments["amount"]
        if max(max(own.max(), -own.min()) for own in sums) < 2**_ORDINARY_BITS:
            return np.zeros(len(sums[0]), np.int8)
        bits: Ints = np.frexp(np.fmax(*np.abs(sums)))[1]
        return np.maximum((bits - _ORDINARY_BITS + 7) // 8, 0).astype(np.int8)

    def is_raw(self, events: Events) -> Array:
        """For each of the events' model names."""
        return np.array([self.config.for_model(m).score_scale == "raw" for m in events.model.names])


def _masked(values: Array, kept: Bools) -> Array:
    """0 in the other rows."""
    if kept.all():
        return values
    return values * kept if kept.any() else constant(False, len(values))


def moments(weight: Floats, sign: Floats | float, amount: Floats) -> dict[str, Array]:
    """What each event adds to MOMENTS. Equal columns share an array, which is summed once."""
    missing = np.isnan(amount)
    amount = np.where(missing, 0.0, amount) if missing.any() else amount
    plain = bool(np.all(weight == 1) and np.all(sign == 1))

    def times(values: Array, factor: Floats | float) -> Array:
        return values if plain else values * factor

    signed = times(weight, sign)
    weighted = times(amount, signed)
    weight2_amount = times(weighted, weight)
    return {
        "events": weight if plain else np.broadcast_to(sign, weight.shape),
        "weight": signed,
        "amount": weighted,
        "unpriced": _masked(signed, missing),
        "weight2": times(signed, weight),
        "weight2_amount": weight2_amount,
        "amount2": weight2_amount * amount,
    }
