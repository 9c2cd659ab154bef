"""Each input now and in its baseline, for people and for gauges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.arrays import Array, Floats, Ints, ratio
from monitor.events.features.codes import FIRST_NUMBER, FIRST_TEXT, Codes, number_of
from monitor.events.features.paths import Pattern
from monitor.events.features.sample import PER_DAY
from monitor.metrics.features.bands import Bands
from monitor.metrics.features.sample import Sample
from monitor.summaries.tables.features import BASELINE, among_daily
from monitor.time import DAY, HOUR

TREND_STEP = 3 * HOUR
_FEWEST_EVENTS = 200


@dataclass(frozen=True, kw_only=True)
class Profile:
    """NaN is undefined."""

    events: int
    """Those of the sample that the present figures are from."""
    missing_rate: float
    baseline_missing_rate: float
    drift: float
    type: str | None
    most_common: str | float | None
    most_common_rate: float
    bands: list[tuple[str, float, float]]
    """Each with its share now, and in the baseline."""


@dataclass(frozen=True)
class Features:
    """One model's. Nothing is worked out until it is asked for."""

    sample: Sample
    patterns: Sequence[str]
    clock: int
    broken: Mapping[str, int]
    """When each broke, worst first."""

    @cached_property
    def names(self) -> list[str]:
        """With the patterns that match nothing, so that a misspelt one shows as missing."""
        found = self.sample.names
        return [*found, *(own for own in self.patterns if not any(map(Pattern(own).names, found)))]

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """The broken ones, and then by drift. Now is the last day, or the time since a break."""
        time, end = self.sample.time, self.clock + 1
        start = min(end - DAY, time[max(int(time.searchsorted(end)) - _FEWEST_EVENTS, 0)])
        profiles: dict[str, Profile] = {}
        # Old days are thinned when it suits, which must not show in the baseline of an old break.
        days = self.sample.take(among_daily(self.sample.rows, self.clock))
        for broke in {None, *self.broken.values()}:
            names = [name for name in self.names if self.broken.get(name) == broke]
            rows = np.flatnonzero((time >= max(start, broke or start)) & (time < end))
            now = self.sample.take(rows[np.argsort(self.sample.rows["priority"][rows])[:PER_DAY]])
            before = days.baseline(int(broke or start))
            columns = zip(names, before.codes(names).T, now.codes(names).T, strict=True)
            profiles |= {name: self._profile(name, *own) for name, *own in columns}
        drifted = sorted(self.names, key=lambda name: -np.nan_to_num(profiles[name].drift))
        return {name: profiles[name] for name in (*self.broken, *drifted) if name in profiles}

    def trends(self) -> tuple[Ints, dict[str, tuple[Floats, Floats]]]:
        """The last week's steps, and for each input its missing rate and its median by step."""
        rows = self.sample.daily(max(self.clock + 1 - BASELINE, 0), self.clock + 1)
        steps, firsts = np.unique(rows.time // TREND_STEP, return_index=True)
        if len(steps) < 2:
            return steps[:0], {}
        figures = np.array([*map(_step, np.split(rows.codes(self.names), firsts[1:]))])
        return steps * TREND_STEP, dict(zip(self.names, figures.T, strict=True))

    def _profile(self, name: str, before: Codes, now: Codes) -> Profile:
        before = before if len(before) >= _FEWEST_EVENTS else before[:0]
        bands, present = Bands.of(before, now), now[now >= FIRST_TEXT]
        values, counts = np.unique(present, return_counts=True)
        # Of ids and measurements, the most common is so only by chance.
        has_mode = len(present) and values[counts.argmax()] in bands.common
        numbers = np.count_nonzero(present >= FIRST_NUMBER)
        shares = enumerate(zip(bands.now.tolist(), bands.before.tolist(), strict=True))
        return Profile(
            events=len(now),
            missing_rate=float(bands.now[0]),
            baseline_missing_rate=float(bands.before[0]),
            drift=bands.drift,
            type=("number" if 2 * numbers > len(present) else "text") if len(present) else None,
            most_common=self.sample.value(name, int(values[counts.argmax()])) if has_mode else None,
            most_common_rate=counts.max() / len(now) if has_mode else np.nan,
            bands=[
                (bands.label(band, self.sample.value(name, bands.value(band) or 0)), *own)
                for band, own in shares
                if own[0] > 0 or own[1] > 0
            ],
        )


def _step(codes: Codes) -> Array:
    numbers = np.count_nonzero(codes >= FIRST_NUMBER, axis=0)
    middle = len(codes) - 1 - numbers // 2
    median = np.take_along_axis(np.sort(codes, axis=0), middle[None], 0)[0].clip(min=FIRST_NUMBER)
    missing = ratio(np.count_nonzero(codes < FIRST_TEXT, axis=0), len(codes))
    return np.array([missing, np.where(numbers, number_of(median), np.nan)])
