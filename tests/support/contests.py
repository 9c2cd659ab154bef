"""Comparisons of simulated models whose true differences are known, with no ledger in between."""

from functools import cache

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from monitor.analysis import verdict
from monitor.analysis.differences import CLUSTERS, Contest, Ranking
from monitor.analysis.histogram import Histogram
from monitor.config.settings import Config
from monitor.metrics.binary.view import BinaryView
from monitor.outputs.glossary import COMPARED
from monitor.summaries.summary import Summary
from monitor.summaries.table import Series
from tests.support.payments import COST

CONFIG, FLAG_RATE = Config.model_validate({"cost": COST}), 0.05


def draw(rng, cards, noise, burst):
    """A card's frauds come together, and each model errs alike on all of them."""
    fraud = rng.random(cards) < 0.06 / burst
    card = np.repeat(np.arange(cards), np.where(fraud, rng.geometric(1 / burst, cards), 1))
    risk = rng.normal(2.2 * fraud, 0.8)
    a, b = (
        (risk + rng.normal(0, own, cards))[card] + rng.normal(0, 0.2, len(card))
        for own in (0.5, noise)
    )
    rows = {"a": a, "b": b, "truth": 1 * fraud[card], "cluster": card % CLUSTERS}
    return rows | {"amount": rng.lognormal(4, 0.8, len(card)), "counted_weight": np.ones(len(card))}


@cache
def true_differences(noise, burst, cards=300_000):
    rows = draw(np.random.default_rng(0), cards, noise, burst)
    fraud = rows["truth"] == 1

    def figures(score):
        top = score > np.quantile(score, 1 - FLAG_RATE)
        cost = np.where(fraud, ~top * (15 + rows["amount"]), top * 10)
        ranking = roc_auc_score(fraud, score), average_precision_score(fraud, score)
        return np.array([*ranking, top[fraud].mean(), cost.mean()])

    return figures(rows["b"]) - figures(rows["a"])


def judged(rows):
    def ranking(name):
        histogram = Histogram(np.unique(rows[name][rows["truth"] % 2 == 1]))
        scores, bins = histogram.table(Series("m"), [rows | {"score": rows[name]}])
        view = BinaryView(Summary({"scores": scores}), [Series("m")], CONFIG)
        view.typical_amounts = np.ones((1, 4))  # No amount is missing.
        return Ranking(view, histogram, bins, FLAG_RATE)

    _, frauds, _, stopped = np.bincount(rows["truth"], minlength=4).tolist()
    result = {"a": {"name": "a"}, "b": {"name": "b"}, "paired": True, "events": len(rows["a"])}
    result |= {"frauds": frauds, "stopped": stopped, "immature": 0, "unlabelled": 0}
    result |= verdict.no_figures(result)
    evidence = verdict.Evidence(doubts=[], same_time=True)
    verdict.judge(Contest((ranking("a"), ranking("b")), [rows]), result, evidence)
    return result | verdict.in_words(result, evidence)


def simulated(runs, noise, burst, cards=5_000, true=None):
    """By figure, how often its interval held the truth; and each run's better model."""
    rng = np.random.default_rng(1)
    results = [judged(draw(rng, cards, noise, burst)) for _ in range(runs)]
    ends = np.array([[r[f"{k}_difference_interval"] for k in COMPARED] for r in results])
    true = true_differences(noise, burst) if true is None else true
    covered = (ends[..., 0] <= true) & (true <= ends[..., 1])
    return covered.mean(axis=0), [result["better"] for result in results]
