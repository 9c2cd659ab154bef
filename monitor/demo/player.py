"""Plays the story: its history at once, the incident in time-lapse, and then in real time."""

import logging
from collections.abc import Callable

from monitor.demo.models import CHAMPION
from monitor.demo.story import BROKEN_COUNTRY, BROKEN_FEATURE, Story, Stretch
from monitor.time import DAY, HOUR, SECOND, format_time, wall_clock

log = logging.getLogger(__name__)

STEP_SECONDS = 0.5
"""The pause between two stretches."""
LAPSE = 18 * HOUR // SECOND
"""How many times faster than the wall clock the time-lapse runs."""
_LONGEST_STRETCH = 5 * DAY
"""Bounds memory, and the time until the next chance to stop."""


class Player:
    def __init__(
        self, story: Story, after: int | None = None, clock: Callable[[], int] = wall_clock
    ) -> None:
        """With `after`, it goes on from there."""
        self._story, self._clock = story, clock
        self._played = story.dates.start - 1 if after is None else after
        self._played_at = clock()
        self._told = ""
        self.behind = True
        """Whether the next stretch is due at once."""

    def next_stretch(self) -> Stretch:
        """All that has happened since the last call. It never passes the wall clock."""
        now, after = self._clock(), self._played
        due = min(now, self._lapsed_to(now))
        self._played = max(after, min(due, after + _LONGEST_STRETCH))
        self._played_at, self.behind = now, self._played < due
        self._narrate(now)
        return self._story.between(after, self._played)

    def _lapsed_to(self, now: int) -> int:
        dates = self._story.dates
        if self._played < dates.history_end:
            return dates.history_end
        # A slow step does not make the lapse jump: there is something to see in every part of it.
        return self._played + min(now - self._played_at, 2 * SECOND) * LAPSE

    def _narrate(self, now: int) -> None:
        dates = self._story.dates
        if self._played >= now:
            news = "The time-lapse has reached the present. The stream goes on in real time."
        elif self._played >= dates.incident:
            news = (
                f"The incident is on: since {format_time(dates.incident)} the {CHAMPION} gets "
                f"no {BROKEN_FEATURE} in {BROKEN_COUNTRY}. Watch the incident name that input "
                "within hours, and recall_drop follow as the chargebacks come."
            )
        elif self._played >= dates.history_end:
            seconds = (dates.incident - dates.history_end) // LAPSE // SECOND
            news = (
                f"All is well so far. The last days now play in time-lapse, {LAPSE // 3600} hours "
                f"a second. In {seconds} seconds, something breaks."
            )
        else:
            weeks = (dates.history_end - dates.start) // (7 * DAY)
            news = f"Playing {weeks} weeks of simulated card transactions, scored by river models."
        if news != self._told:
            self._told = news
            log.info("%s", news)
