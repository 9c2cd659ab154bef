"""A word in the settings that the data never has. It is likely to be misspelt."""

from collections.abc import Iterator

from monitor.doubts.checks import Context, Grounds, check
from monitor.events.batch import Truth
from monitor.metrics.fact import Fact

_ENOUGH_FRAUDS, _ENOUGH_EVENTS = 20, 100_000
"""Any model that is in use flags one of so many."""


@check(Fact.FLAGS)
def flag_word_unseen(context: Context) -> Iterator[Grounds]:
    """No decision has ever been one of `flagged_values`, so every event counts as passed."""
    rows, words = context.over_time("outcomes"), context.config.flagged_values
    if not words or context.config.for_model(context.model).shadow:
        return
    decided = rows["decided"]
    frauds = decided[rows["truth"] == Truth.FRAUD].sum()
    enough = frauds >= _ENOUGH_FRAUDS or decided.sum() >= _ENOUGH_EVENTS
    if enough and not decided[rows["flagged"] == 1].any():
        yield Grounds(
            f"None of {decided.sum():,.0f} decisions is {' or '.join(f'`{w}`' for w in words)}, so "
            "nothing counts as flagged. `monitor check` lists the words that occur. Name them with "
            "--set flagged_values=WORD,WORD, or confirm them all under `decisions`."
        )
