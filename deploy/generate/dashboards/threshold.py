"""One model's curves, and what another threshold would do."""

from deploy.generate.panels import (
    COUNT,
    EXACT,
    SHARE,
    Json,
    Line,
    Query,
    bars,
    curves,
    dashboard,
    stat,
    table,
)
from deploy.generate.queries import (
    FALSE_POSITIVE_RATE,
    INSTANCE,
    RECALL,
    THRESHOLD,
    bounds,
    curve,
    firing,
    gauge,
    marked,
    model,
    money,
    series,
    span,
    window,
    window_end,
)


def threshold() -> Json:
    # Flagging everything can cost a hundred times more, which would flatten the rest.
    usual = (gauge(f"curve_cost{end}", point="0") for end in ("", "_upper"))
    dearest = f"2 * scalar(max({' or '.join([*usual, gauge('cost')])}))"
    cost = (own._replace(y=f"{own.y} <= {dearest}") for own in curve("Cost", "threshold", "cost"))
    score = gauge("calibration_score")
    return dashboard(
        "curves and threshold",
        [INSTANCE, model("binary"), window()],
        firing(),
        span(),
        table(
            "Confusion matrix",
            "Events by their truth and by what was done, as sums of weights.",
            {"truth": "Truth"},
            Query("Flagged", _outcomes(fraud="tp", legitimate="fp"), COUNT),
            Query("Not flagged", _outcomes(fraud="fn", legitimate="tn"), COUNT),
            width=6,
            height=5,
        ),
        stat(
            "Threshold in force",
            "Flagged means a score at or above it. Where events carry a decision, the cost and "
            "the share flagged are those of the decisions.",
            Query("Threshold", series("threshold", model="$model"), EXACT),
            money("Cost", "cost"),
            *bounds("Cost", "cost", COUNT),
            Query("Flagged", gauge("flag_rate"), SHARE),
            window_end(),
        ),
        stat(
            "Best threshold",
            "The cheapest threshold in hindsight. There is none if flagging nothing is cheapest.",
            Query("Threshold", gauge("best_threshold"), EXACT),
            money("Cost", "best_cost"),
            *bounds("Cost", "best_cost", COUNT),
            Query("Flagged", gauge("best_flag_rate"), SHARE),
            window_end(),
        ),
        curves(
            "Cost against threshold",
            "The window's cost at each threshold, up to twice that of flagging nothing or of "
            "the threshold in force.",
            THRESHOLD,
            "short",
            *marked(*cost),
        ),
        curves(
            "Precision and recall against threshold",
            "What a higher threshold gains, and what it gives up.",
            THRESHOLD,
            SHARE,
            *curve("Precision", "threshold", "precision"),
            *curve("Recall", "threshold", "recall"),
        ),
        curves(
            "ROC",
            "Recall against false alarms.",
            FALSE_POSITIVE_RATE,
            SHARE,
            *marked(*curve("ROC", "false_positive_rate", "recall")),
        ),
        curves(
            "Precision against recall",
            "Where fraud is rare, this says more than the ROC curve.",
            RECALL,
            SHARE,
            *marked(*curve("Precision", "recall", "precision")),
        ),
        bars(
            "Score distributions",
            "The share of each class in each band of scores. Bands are even in log-odds, or in "
            "a raw score, and are named by their lowest score. With declines, only "
            "all events are known.",
            Query("Score", gauge("distribution_score")),
            Query("All", gauge("distribution_all"), SHARE),
            Query("Legitimate", gauge("distribution_legit"), SHARE),
            Query("Fraud", gauge("distribution_fraud"), SHARE),
        ),
        curves(
            "Calibration",
            "The fraud rate in each band of scores. Above the diagonal, scores are too low.",
            ("Mean score", SHARE),
            SHARE,
            Line("Fraud rate", score, gauge("calibration_fraud_rate")),
            Line("Calibrated", score, score),
        ),
    )


def _outcomes(**outcomes: str) -> str:
    return " or ".join(
        f'label_replace({gauge("confusion", outcome=outcome)}, "truth", "{truth.title()}", "", "")'
        for truth, outcome in outcomes.items()
    )
