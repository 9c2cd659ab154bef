"""Where the model does worst."""

from deploy.generate.panels import COUNT, SHARE, Json, Query, dashboard, graph, table, variable
from deploy.generate.queries import (
    INSTANCE,
    bounds,
    firing,
    gauge,
    latest,
    model,
    money,
    rank,
    series,
    span,
    window,
    window_end,
)


def segments() -> Json:
    def of(name: str, basis: str = "final") -> str:
        return gauge(f"segment_{name}", basis, field="$field", value="~$segment")

    fields = series("segment_events", model="$model")
    values = series("segment_events", model="$model", field="$field")
    return dashboard(
        "segments",
        [
            INSTANCE,
            model("binary"),
            window(),
            variable("field", "Segment by", fields, "field"),
            variable("segment", "Segment", values, "value", "All"),
        ],
        firing(),
        span(width=24),
        table(
            "Segments, worst first",
            "Ordered by the upper end of recall's 95% interval, so that a segment is at the top "
            "for being bad and not for being small. Those without a fraud come last.",
            {"value": "Segment"},
            Query("Recall", of("recall"), SHARE),
            Query("95% from", of("recall_interval_lower"), SHARE),
            Query("95% to", of("recall_interval_upper"), SHARE),
            *bounds("Recall", "recall", SHARE, of),
            Query("Precision", of("precision"), SHARE),
            money("Cost", "cost", of),
            Query("Cost per event", of("cost_per_event")),
            Query("Flagged", of("flag_rate"), SHARE),
            Query("Events", of("events"), COUNT),
            rank(
                f"{of('recall_interval_upper')} or {of('recall_bounds_upper')} or "
                f"{of('events')} * 0 + 2"
            ),
            order="Rank",
            height=12,
        ),
        graph(
            "Recall, final",
            "Each chosen segment's recall, for the window that ends on the date in the legend.",
            Query("{{value}}", of("recall"), SHARE),
            Query("{{value}}, at least", of("recall_bounds_lower"), SHARE),
            window_end(hidden=True),
        ),
        graph(
            "Flag rate",
            "The share of each segment that is flagged, in the window that ends now.",
            Query(
                "{{value}}", latest("segment_flag_rate", field="$field", value="~$segment"), SHARE
            ),
        ),
    )
