"""The Python API against river's ConfusionMatrix and ROCAUC, in CPU time for each event."""

import time

import numpy as np
from river import metrics

from monitor import BinnedROCAUC, Monitor

EVENTS = 500_000
RUNS = 3


def river(scores, labels):
    matrix, auc = metrics.ConfusionMatrix(), metrics.ROCAUC()
    for score, label in zip(scores, labels, strict=True):
        matrix.update(label, score >= 0.5)
        auc.update(label, score)
    return auc.get()


def update(scores, labels):
    monitor = Monitor()
    for score, label in zip(scores, labels, strict=True):
        monitor.update(score=score, label=label)
    return monitor.window()["roc_auc"]


def update_many(scores, labels):
    monitor = Monitor()
    monitor.update_many(score=scores, label=labels)
    return monitor.window()["roc_auc"]


def binned_auc(scores, labels):
    auc = BinnedROCAUC()
    for score, label in zip(scores, labels, strict=True):
        auc.update(label, score)
    return auc.get()


def main():
    rng = np.random.default_rng(0)
    labels = rng.random(EVENTS) < 0.01
    scores = 1 / (1 + np.exp(-rng.normal(5 * labels - 4, 1.5)))
    lists = scores.tolist(), labels.tolist()
    cases = {river: lists, update: lists, update_many: (scores, labels), binned_auc: lists}
    seconds, auc = dict.fromkeys(cases, np.inf), {}
    for _ in range(RUNS):
        for case, columns in cases.items():
            started = time.process_time()
            auc[case] = case(*columns)
            seconds[case] = min(seconds[case], time.process_time() - started)
    for case, took in seconds.items():
        print(
            f"{case.__name__:12} {took / EVENTS * 1e6:6.2f} µs an event  "
            f"{seconds[river] / took:5.1f} times river  AUC {auc[case]:.4f}"
        )


if __name__ == "__main__":
    main()
