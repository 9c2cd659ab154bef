"""A model that is read as the wrong kind of model."""

from collections.abc import Iterator

from monitor.doubts.checks import Context, Grounds, check
from monitor.metrics.fact import Fact


@check(Fact.EVENTS, tasks=("regression",), refuses=True)
def classifier_as_regression(context: Context) -> Iterator[Grounds]:
    """A regression model's predictions and actual values are all 0 or 1."""
    errors, config = context.over_time("errors"), context.config
    only_binary = errors and errors["weight"].sum() > 0 and not errors["not_binary"].any()
    if only_binary and not config.for_model(context.model).task:
        yield Grounds(
            f"The predictions and actual values of model {context.model!r} are all 0 or 1, which "
            "looks like a classifier. Read them as one with --set task=binary --set "
            f"fields.decision={config.fields.prediction} --set fields.label={config.fields.actual}"
            ", or confirm with --set task=regression"
        )
