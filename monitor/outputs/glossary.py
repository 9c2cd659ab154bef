"""What the page and the terminal report call each figure, and how they rank segments."""

from typing import Literal, NamedTuple

from monitor.config.settings import ModelSettings, Task

_TITLES = {
    "tp": "Caught (TP)",
    "fn": "Missed (FN)",
    "fp": "False alarms (FP)",
    "tn": "Passed (TN)",
    "f1": "F1",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
    "roc_auc_bounds": "ROC AUC bounds",
    "brier": "Brier score",
    "mae": "MAE",
    "mse": "MSE",
    "rmse": "RMSE",
    "r2": "R²",
    "amount_recall": "Recall by amount",
    "recall_estimate": "Recall, estimated",
    "decision_events": "Events",
    "decision_rate": "Rate",
    "decision_labelled": "Labelled",
    "decision_fraud_rate": "Fraud rate",
    "decision_fraud_bps": "Fraud, bps of amount",
}

READINESS = {
    "learning": "Still learning what is normal",
    "too_little_data": "Too little data to judge",
}
"""Why a detector cannot alert yet, so that its silence is not taken for good news."""

CAVEATS = {
    "incomplete": "* Incomplete: some amounts are missing. The mean of their class stands in.",
    "blocked": "Blocked transactions get no label, so they are not in the confusion counts and "
    "only bounds are known: as if none of them was fraud, and as if all were.",
    "estimated": "Estimated recall takes blocked transactions to be fraud as often as their scores "
    "say. No label can confirm that.",
    "unexplained": "Fewer frauds are missed than before, but the data cannot tell yet whether some "
    "are only unreported. The intervals hold both. Check maturity, and each sender of labels.",
    "shadow": "A shadow: judged by its own threshold, whatever production decided.",
    "undecided": "Some events have no decision. They count as flagged from the default score of "
    f"{ModelSettings().threshold}, unless `threshold` is set.",
    "withheld": "Figures are withheld until this is settled:",
    "unwatched": "No detector watches",
    "unprojected": "Nothing is projected: too few recent labels, or too little history.",
}

COMPARED = ("roc_auc", "average_precision", "recall", "cost_per_event")
WITHOUT_LABELS = ("events", "flag_rate", "mean_score")
DECISION_COLUMNS = ("events", "rate", "labelled", "fraud_rate", "fraud_bps")


class SegmentColumns(NamedTuple):
    figures: tuple[str, ...]
    worst_by: str
    sign: int
    """1 if a higher `worst_by` is worse, -1 if a lower one is."""


SEGMENT_COLUMNS: dict[Task | Literal["blocked"], SegmentColumns] = {
    "binary": SegmentColumns(
        ("events", "cost_per_event", "recall", "recall_interval", "precision", "fn", "cost"),
        "cost_per_event",
        1,
    ),
    "blocked": SegmentColumns(("events", "fn", "recall", "precision", "cost"), "fn", 1),
    "regression": SegmentColumns(("events", "mae", "rmse", "r2", "bias"), "mae", 1),
    "multiclass": SegmentColumns(("events", "accuracy", "macro_f1"), "accuracy", -1),
}


def title(name: str) -> str:
    """Of a figure, an alert or a cost.

    >>> title("cost_per_event"), title("roc_auc")
    ('Cost per event', 'ROC AUC')
    """
    return _TITLES.get(name) or name.replace("_", " ").capitalize()
