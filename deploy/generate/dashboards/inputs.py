"""Which of a model's inputs have broken, or drifted."""

from deploy.generate.panels import (
    SHARE,
    Json,
    Query,
    dashboard,
    graph,
    table,
    variable,
    with_own_model,
)
from deploy.generate.queries import INSTANCE, firing, rank, series


def inputs() -> Json:
    def of(name: str) -> str:
        return series(f"feature_{name}", model="$model", feature="~$feature")

    shown = dashboard(
        "inputs",
        [
            INSTANCE,
            variable("model", "Model", series("model_info"), "model", "champion"),
            variable(
                "feature", "Input", series("feature_broken", model="$model"), "feature", "All"
            ),
        ],
        firing(),
        table(
            "Inputs, worst first",
            "The broken ones, and then by drift: the share of the last day's events whose value "
            "would have to change to match the week before. It needs the `features` setting.",
            {"feature": "Input"},
            Query("Broken", of("broken")),
            Query("Drift", of("drift"), SHARE),
            Query("Missing", of("missing_rate"), SHARE),
            Query("Missing in baseline", of("baseline_missing_rate"), SHARE),
            rank(f"-{of('broken')} - {of('drift')} or -{of('broken')}"),
            order="Rank",
            height=12,
        ),
        graph(
            "Drift",
            "The ten chosen inputs furthest from their baseline. Drift alone never alerts.",
            Query("{{feature}}", f"topk(10, {of('drift')})", SHARE),
        ),
        graph(
            "Missing",
            "The ten chosen inputs that are missing most often, in the last day or since a break.",
            Query("{{feature}}", f"topk(10, {of('missing_rate')})", SHARE),
        ),
    )
    return with_own_model(shown, "any_model")
