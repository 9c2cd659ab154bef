"""The story straight into a pipeline, read as a file would be."""

import time
from collections import Counter
from collections.abc import Callable

from monitor.config.settings import OWN, Config
from monitor.demo.player import STEP_SECONDS, Player
from monitor.demo.story import Story, StoryDates
from monitor.engine.pipeline import Pipeline
from monitor.events.rows import table_to_batch
from monitor.service.feed import Feed
from monitor.service.reject_log import RejectLog
from monitor.time import wall_clock


class DemoFeed(Feed):
    def __init__(
        self,
        config: Config,
        clock: Callable[[], int] = wall_clock,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._clock, self._sleep = clock, sleep
        self._player = Player(Story(config, StoryDates.ending_at(clock())), clock=clock)
        self._offsets, self._rejects = Counter[str](), RejectLog("row")

    def step(self, pipeline: Pipeline) -> None:
        if not self._player.behind:
            self._sleep(STEP_SECONDS)
        config, stretch, now = pipeline.config, self._player.next_stretch(), self._clock()
        for name, (table, times) in stretch.items():
            labels, first = () if name == OWN else (name,), self._offsets[name]
            self._offsets[name] += len(times)
            batch = table_to_batch(
                table, config, now, partition=name, first_offset=first, labels=labels
            )
            self._rejects.add(pipeline.add(batch))
        pipeline.advance(now)

    def not_ready(self) -> str | None:
        return "the history is still being played" if self._player.behind else None
