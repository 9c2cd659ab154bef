"""The table `scores`, made of any rows of the ledger, fine enough for exact ranking figures."""

from collections.abc import Iterable

import numpy as np

from monitor.analysis.counts import cells, outcomes
from monitor.analysis.query import LedgerQuery, arrays_of
from monitor.analysis.records import Records
from monitor.arrays import Array, Floats, Ints
from monitor.events.batch import Truth
from monitor.summaries.scale import code_of
from monitor.summaries.source import moments
from monitor.summaries.summary import Summary, merge
from monitor.summaries.table import Series, Table

EXACT_SCORES = 2**18
"""So many distinct scores have a bin each: those of frauds first."""
_OTHER_SCORES = 2**13
"""Other events get about so many bins, which matter only for where a flag rate is reached."""
_GRID = 32
"""Cells for each score that has a bin."""
_SCORE_SUMS = ("events", "weight", "amount", "unpriced")


class Histogram:
    """Some scores have a bin each. With those of all frauds among them, ranking figures and the
    best threshold are exact, in memory that does not grow with the legitimate events."""

    def __init__(self, scores: Floats) -> None:
        self.edges: Floats = np.r_[np.sort(scores), np.inf]
        # A search is slow, so a grid over the usual scores settles all that have no edge nearby.
        codes = code_of(self.edges)
        self._low, self._high = codes[[len(codes) // 100, (len(codes) - 1) * 99 // 100]].tolist()
        self._shift = ((self._high - self._low) // (_GRID * len(codes))).bit_length()
        self._first = self._low >> self._shift
        edges = np.bincount(self._cell(self.edges))
        self._grid = np.where(edges, -1, 2 * edges.cumsum()).astype(np.int32)

    def _cell(self, scores: Floats) -> Ints:
        cell: Ints = (code_of(scores).clip(self._low, self._high) >> self._shift) - self._first
        return cell

    def bins(self, scores: Floats) -> Ints:
        """Odd bins hold one score, and even ones all that lies between."""
        bins: Ints = self._grid.take(self._cell(scores))
        near = np.flatnonzero(bins < 0)
        above = self.edges.searchsorted(scores[near])
        bins[near] = 2 * above + (self.edges[above] == scores[near])
        return bins

    def table(self, series: Series, chunks: Iterable[dict[str, Array]]) -> tuple[Table, Ints]:
        """As `scores`, and the bins that hold any event, in rising order."""
        size = 2 * len(self.edges)
        sums = {name: np.zeros(size * len(Truth)) for name in _SCORE_SUMS}
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        for rows in chunks:
            bins = self.bins(rows["score"])
            each = moments(rows["counted_weight"], 1, rows["amount"])
            np.minimum.at(low, bins, rows["score"])
            np.maximum.at(high, bins, rows["score"])
            cell = bins * len(Truth) + rows["truth"]
            for name, total in sums.items():
                np.add.at(total, cell, each[name].astype(float, copy=False))
        bins, truth = np.divmod(used := np.flatnonzero(sums["events"]), len(Truth))
        keys: dict[str, Array] = {"series": np.zeros(len(used), np.intp), "truth": truth}
        keys |= {"low": code_of(low[bins]), "high": code_of(high[bins])}
        table = Table(keys, {name: own[used] for name, own in sums.items()}, {"series": (series,)})
        return table, np.unique(bins)


def exact_summary(
    records: Records, query: LedgerQuery, model: str, rows: str
) -> tuple[Summary, Histogram, Ints]:
    """Of rows with `score`, `truth`, `flagged`, `counted_weight` and `amount`, as one series."""
    counts = outcomes(query, cells(records, model, rows, "'' AS value"), model)
    scored = f"FROM ({rows}) WHERE score NOTNULL AND counted_weight > 0"
    events = int(counts["events"].sum()) if counts else 0
    some = 1 if events <= EXACT_SCORES else events // _OTHER_SCORES
    chosen = query.table(f"""
        SELECT score {scored}
            AND (truth IN ({Truth.FRAUD:d}, {Truth.WITHHELD:d}) OR hash(score) % {some} = 0)
        GROUP BY score ORDER BY bool_or(truth = {Truth.FRAUD:d}) DESC, hash(score + 1)
        LIMIT {EXACT_SCORES}
    """)
    histogram = Histogram(arrays_of(chosen)["score"])
    chunks = query.arrays(f"SELECT score, truth, counted_weight, amount {scored}")
    scores, bins = histogram.table(Series(model), chunks)
    tables = merge([Summary({"outcomes": counts})]).tables | {"scores": scores}
    return Summary(tables), histogram, bins
