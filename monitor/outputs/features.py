"""A model's inputs in the JSON report."""

import math
from typing import Any

from monitor.engine.snapshot import Snapshot
from monitor.metrics.features.profiles import TREND_STEP
from monitor.time import SECOND, format_time


def features_of(snapshot: Snapshot, model: str) -> dict[str, Any]:
    if not (features := snapshot.features.get(model)):
        return {}
    starts, trends = features.trends()
    messages = {own.name: own.message for own in snapshot.alerts.broken_inputs(model)}
    inputs = {}
    for rank, (name, profile) in enumerate(features.profiles.items(), 1):
        missing_rates, medians = trends.get(name, ([], []))
        bands = [{"label": own, "now": now, "baseline": was} for own, now, was in profile.bands]
        own = {"rank": rank, "broken": messages.get(name)} | vars(profile) | {"bands": bands}
        inputs[name] = _plain(own | {"missing_rates": [*missing_rates], "medians": [*medians]})
    steps = {"start": [*map(format_time, starts)], "seconds": TREND_STEP / SECOND}
    return {"features": inputs, "feature_steps": steps}


def _plain(value: Any) -> Any:
    """A sample bears out no more than four digits."""
    match value:
        case dict():
            return {key: _plain(own) for key, own in value.items()}
        case list():
            return [*map(_plain, value)]
        case float():
            return None if math.isnan(value) else float(f"{value:.4g}")
    return value
