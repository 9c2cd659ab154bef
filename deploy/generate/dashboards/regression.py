"""The errors of a regression model."""

from deploy.generate.panels import (
    COUNT,
    NUMBER,
    Json,
    Line,
    Query,
    curves,
    dashboard,
    graph,
    stat,
    table,
    with_own_model,
)
from deploy.generate.queries import INSTANCE, firing, gauge, model, rank, span, window, window_end


def regression() -> Json:
    actual = gauge("sample_actual")
    errors = [Query("MAE", gauge("mae")), Query("RMSE", gauge("rmse"))]
    bias = Query("Bias", gauge("bias"))
    shown = dashboard(
        "regression",
        [INSTANCE, model("regression", default=""), window()],
        firing(),
        span(width=8),
        stat(
            "Error",
            "The mean absolute and root mean squared error.",
            *errors,
            window_end(),
            width=8,
        ),
        stat(
            "Fit",
            "The share of variance that is explained, and the mean of prediction less actual.",
            Query("R²", gauge("r2")),
            bias,
            window_end(),
            width=8,
        ),
        curves(
            "Predicted against actual",
            "A random sample of the window. Above the diagonal, the model predicted too much.",
            ("Actual", NUMBER),
            NUMBER,
            Line("Predicted", actual, gauge("sample_prediction"), "points"),
            Line("Exact", actual, actual),
        ),
        table(
            "Segments, worst first",
            "Ordered by mean absolute error.",
            {"field": "Field", "value": "Segment"},
            Query("MAE", gauge("segment_mae")),
            Query("RMSE", gauge("segment_rmse")),
            Query("Bias", gauge("segment_bias")),
            Query("Events", gauge("segment_events"), COUNT),
            rank(f"-{gauge('segment_mae')} or {gauge('segment_events')} * 0"),
            order="Rank",
            width=12,
            height=10,
        ),
        graph(
            "Error over time",
            "For the window that ends on the date in the legend.",
            *errors,
            bias,
            window_end(hidden=True),
            width=24,
        ),
    )
    return with_own_model(shown, "regression_model")
