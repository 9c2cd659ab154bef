"""Adds files to the state, in one save, and remembers the periods that they cover."""

from monitor.data.time import UNDATED, wall_clock
from monitor.engine.snapshot import Counts
from monitor.errors import InputError
from monitor.service.file_feed import FileFeed
from monitor.state.directory import Stored


def backfill(stored: Stored, feed: FileFeed) -> Counts:
    """Returns what this backfill alone counted."""
    engine = stored.engine
    state = engine.state
    earlier, streamed, before = state.backfilled, state.clocks.models, state.counts
    # For the time being, what the topic has covered is skipped as an earlier backfill is.
    state.backfilled, state.clocks.models = engine.counted_periods(), {}
    feed.read_all(engine)
    if any(first == UNDATED for first, _ in state.clocks.models.values()):
        raise InputError(
            "A backfill needs timestamps, to tell its events from the topic's. Nothing was saved. "
            "Name their column with --set fields.timestamp=NAME"
        )
    engine.catch_up(wall_clock())
    state.backfilled = earlier
    state.backfilled, state.clocks.models = engine.counted_periods(), streamed
    stored.save()
    return state.counts.since(before)
