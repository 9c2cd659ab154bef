"""Payments whose frauds come in bursts on one card, all caught or all missed, and their truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from tests.support.streams import NOW, START, feed, finish

COST = {"false_negative": {"fixed": 15, "per_amount": 1}, "false_positive": 10}
RECALL, MEAN_AMOUNT, TRAFFIC = 0.75, 100, 1000


@dataclass(frozen=True)
class World:
    frauds: int = 150
    """A day. There are as many false alarms, each on its own."""
    burst: int = 3
    hours: float = 0.5
    """That a burst is spread over."""
    pareto: float | None = None
    """The index of the amounts' tail. Without it they are log-normal."""

    @property
    def truth(self):
        cost = self.frauds * ((1 - RECALL) * (15 + MEAN_AMOUNT) + 10)
        per_event = cost / (TRAFFIC + 2 * self.frauds)
        return {"recall": RECALL, "precision": RECALL / (RECALL + 1), "cost_per_event": per_event}

    def payments(self, days, seed):
        rng = np.random.default_rng(seed)
        cards, alarms = rng.poisson([days * self.frauds / self.burst, days * self.frauds])
        card = np.r_[
            np.arange(cards).repeat(self.burst), cards + np.arange(alarms + TRAFFIC * days)
        ]
        fraud, passed = card < cards, card >= cards + alarms
        began = rng.uniform(0, 24 * days, card.max() + 1)[card]
        hour = (began + fraud * rng.uniform(0, self.hours, len(card))) % (24 * days)
        caught = (rng.random(card.max() + 1) < RECALL)[card]
        if self.pareto:
            amount = (1 + rng.pareto(self.pareto, len(card))) * (1 - 1 / self.pareto)
        else:
            amount = rng.lognormal(-0.5, 1, len(card))
        columns = {
            "timestamp": START + (hour * 3600).astype(int),
            "card": card,
            "score": np.where(np.where(fraud, caught, ~passed), 0.9, 0.1),
            "label": fraud.astype(int),
            "amount": MEAN_AMOUNT * amount,
        }
        return pd.DataFrame(columns).sort_values("timestamp", ignore_index=True)


def coverage(world, days, seed=0, **settings):
    """Of each figure: the share of days, after a week, on which its interval held the truth."""
    payments = world.payments(days, seed)
    pipeline, held = Pipeline(make_config({"cost": COST, "windows": ["24h"]} | settings)), []
    for day, rows in payments.groupby((payments.timestamp - START) // 86400):
        feed(pipeline, rows)
        if day >= 7:
            window = next(
                w for _, name, w in pipeline.snapshot().windows("default") if name == "24h"
            )
            view, figures = window.whole(), window.catalogue.figures
            lower, upper = np.hstack([figures[f"{n}_interval"].compute(view) for n in world.truth])
            held.append((lower <= [*world.truth.values()]) & (upper >= [*world.truth.values()]))
    return np.mean(held, axis=0)


def with_late_labels(payments, **settings):
    """Each fraud is charged back on its own, within two days."""
    payments = payments.assign(id=range(len(payments)))
    frauds = payments[payments.label == 1]
    known = frauds.timestamp + np.random.default_rng(0).integers(2 * 86400, size=len(frauds))
    labels = frauds[["id", "label"]].assign(timestamp=known)[known <= payments.timestamp.max()]
    late = {"labels": {"unlabelled": "legit", "flagged": "allowed"}, "maturity": "2d"}
    with open_pipeline(make_config(late | settings)) as stored:
        feed(stored.pipeline, payments.drop(columns="label"), cuts=[len(payments) // 3])
        stored.pipeline.advance(NOW)
        feed(stored.pipeline, labels, cuts=[len(labels) // 2], labels=True)
        (model,) = report(finish(stored.pipeline))["models"].values()
    return model
