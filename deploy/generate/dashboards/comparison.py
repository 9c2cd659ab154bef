"""Champion against challenger."""

from functools import partial

from deploy.generate.panels import (
    COUNT,
    DATE,
    NUMBER,
    SHARE,
    Json,
    Line,
    Query,
    curves,
    dashboard,
    graph,
    table,
)
from deploy.generate.queries import (
    FALSE_POSITIVE_RATE,
    INSTANCE,
    RECALL,
    bounds,
    curve,
    firing,
    gauge,
    model,
    money,
    window,
    window_end,
)

_MODELS = {"Champion": "$champion", "Challenger": "$challenger"}


def comparison() -> Json:
    return dashboard(
        "champion and challenger",
        [
            INSTANCE,
            model("binary", "champion"),
            model("binary", "challenger", "challenger", model="!$champion"),
            window("$champion"),
        ],
        f"{firing('$champion')} or {firing('$challenger')}",
        table(
            "Side by side, final",
            "Each model at its own threshold, and at its best one. They compare fairly only if "
            "they scored the same traffic: see that their events agree. The monitor's own page "
            "judges two models on the same transactions.",
            {"model": "Model"},
            Query("Events", _both("events"), COUNT),
            Query("Recall", _both("recall"), SHARE),
            Query("95% from", _both("recall_interval_lower"), SHARE),
            Query("95% to", _both("recall_interval_upper"), SHARE),
            *bounds("Recall", "recall", SHARE, _both),
            Query("Precision", _both("precision"), SHARE),
            Query("ROC AUC", _both("roc_auc")),
            Query("Average precision", _both("average_precision")),
            money("Cost", "cost", _both),
            *bounds("Cost", "cost", COUNT, _both),
            money("Best cost", "best_cost", _both),
            Query("Final up to", f"({_both('window_end_timestamp_seconds')}) * 1000", DATE),
            height=5,
        ),
        curves(
            "ROC",
            "Recall against false alarms. The higher curve ranks better.",
            FALSE_POSITIVE_RATE,
            SHARE,
            *_lines("false_positive_rate", "recall"),
        ),
        curves(
            "Precision against recall",
            "Where fraud is rare, this says more than the ROC curve.",
            RECALL,
            SHARE,
            *_lines("recall", "precision"),
        ),
        _over_time("Recall", "recall", SHARE),
        _over_time("Cost per event", "cost_per_event", NUMBER),
    )


def _both(name: str) -> str:
    return " or ".join(gauge(name, model=variable) for variable in _MODELS.values())


def _lines(x: str, y: str) -> list[Line]:
    return [line for role, own in _MODELS.items() for line in curve(role, x, y, model=own)]


def _over_time(title: str, name: str, unit: str) -> Json:
    lines = []
    for (role, chosen), color in zip(_MODELS.items(), ("blue", "purple"), strict=True):
        projected = gauge(name, "projected", model=chosen)
        lines.append(Query(f"{role}, final", gauge(name, model=chosen), unit, "plain", color))
        lines.append(Query(f"{role}, projected", projected, unit, "dashed", color))
        ends = bounds(role, name, unit, partial(gauge, model=chosen))
        lines += [end._replace(style="bound", color=color) for end in ends]
    about = "Solid is final, up to the date in the legend. Dashed is projected, up to now."
    return graph(title, about, *lines, window_end(hidden=True, model="$champion"))
