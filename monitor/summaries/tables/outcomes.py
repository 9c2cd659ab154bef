"""Exact counts of what was flagged against what was true."""

import numpy as np

from monitor.events.batch import NO_VALUE
from monitor.summaries.declare import windowed
from monitor.summaries.scale import code_of
from monitor.summaries.source import MOMENTS, Source
from monitor.summaries.table import Table, merge, tally


@windowed(
    ("truth", "flagged", "scored", "magnitude"),
    (*MOMENTS, "unpriced_events", "decided", "score", "squared_error", "log_loss"),
    trend=True,
)
def outcomes(source: Source) -> Table:
    """`decided` counts the events that came with a decision of their own."""
    if not (cells := source.binary):
        return Table()
    keys = {name: cells.keys[name] for name in ("bucket", "scored", "magnitude")}
    keys |= {"truth": cells.example.truth, "flagged": cells.example.flagged}
    return tally(cells.example, keys, {n: own for n, own in cells.sums.items() if n != "margin"})


_CELL = ("decision", "above", "scored", "magnitude")
_DECISION_SUMS = ("events", "weight", "amount", "unpriced", "unpriced_events")


@windowed(("threshold", "truth", "flagged", *_CELL), _DECISION_SUMS)
def decisions(source: Source) -> Table:
    """By production's `decision`, and whether the score was `above` the model's `threshold`."""
    if not ((cells := source.binary) and (words := source.decisions)):
        return Table()
    events, threshold = cells.example, code_of(source.thresholds(cells.example))
    keys = {"bucket": cells.keys["bucket"], "threshold": threshold}
    keys |= {"truth": events.truth, "flagged": events.flagged} | {k: cells.keys[k] for k in _CELL}
    table = tally(events, keys, {name: cells.sums[name] for name in _DECISION_SUMS})
    wanted = np.not_equal(words.names, NO_VALUE) | source.expects_decisions
    named = Table(table.keys, table.sums, table.names | {"decision": words.names})
    return named.take(wanted[table["decision"]])


@windowed(("threshold", "truth", "flagged"), ("events", "weight"))
def thresholds(source: Source) -> Table:
    """Whether each of `report_thresholds`, given by its code, would have flagged."""
    if not (events := source.batch.binary):
        return Table()
    wanted = [source.config.for_model(name).report_thresholds for name in events.model.names]
    tables = []
    for threshold in set().union(*wanted):
        rows = np.array([threshold in own for own in wanted])[events.model.codes]
        scored = events.take(rows & ~np.isnan(events.score))
        keys = {"truth": scored.truth, "flagged": scored.score >= threshold}
        sums = {"events": scored.sign, "weight": scored.sign * scored.weight}
        table = tally(*source.cells(scored, keys, sums))
        tables.append(table.with_keys(threshold=code_of(np.full(len(table), threshold))))
    return merge(tables)


@windowed(("actual", "predicted"), ("events", "weight"), trend=True)
def classes(source: Source) -> Table:
    if not (events := source.batch.multiclass):
        return Table()
    sides = {"actual": events.actual, "predicted": events.prediction}
    keys = {key: own.codes for key, own in sides.items()}
    sums = {"events": np.ones(len(events)), "weight": events.weight}
    table = tally(*source.cells(events, keys, sums))
    return Table(table.keys, table.sums, table.names | {k: own.names for k, own in sides.items()})
