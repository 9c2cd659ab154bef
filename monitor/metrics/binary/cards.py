"""Card precision at k, from Le Borgne and others, Fraud Detection Handbook, chapter 4."""

import numpy as np

from monitor.arrays import group_rows, ratio
from monitor.events.batch import Truth
from monitor.metrics.binary.view import BINARY, BinaryView
from monitor.metrics.fact import Fact
from monitor.metrics.figures import Keyed
from monitor.summaries.tables.entities import among_top


@BINARY.figure(rests_on=Fact.RANKING, by=("k",))
def card_precision(view: BinaryView) -> Keyed:
    """With `fields.entity`: of each day's k entities with the highest score, the share that had a
    fraud on that day."""
    if not view.config.fields.entity or view.series[0].field:
        return {}
    k, rows = view.settings.cards_a_day, view.counted("suspects")
    # The top of a weighted sample is not that of the traffic.
    sampled = view.sums["weight"].sum() != view.sums["events"].sum()
    if not rows or sampled or (rows["k"] != k).any():
        return {(str(k),): np.array([np.nan])}
    rows = rows.take(among_top(rows))
    cards = group_rows([rows["time"], rows["entity"]])
    fraud = cards.sum(rows["truth"] == Truth.FRAUD) > 0
    known = cards.sum(rows["truth"] <= Truth.FRAUD) > 0
    days = group_rows([rows["time"][cards.example]])
    places = (k - days.sum(~known)) * (days.sum(known) > 0)
    return {(str(k),): ratio([fraud.sum()], places.sum())}
