"""What each dashboard shows."""

from deploy.generate.dashboards import (
    comparison,
    overview,
    pipeline,
    regression,
    segments,
    threshold,
)

DASHBOARDS = {
    "overview": overview.overview,
    "threshold": threshold.threshold,
    "segments": segments.segments,
    "comparison": comparison.comparison,
    "regression": regression.regression,
    "pipeline": pipeline.pipeline,
}
