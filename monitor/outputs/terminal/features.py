"""A model's worst inputs."""

from collections.abc import Iterator
from itertools import islice

from monitor.metrics.features.bands import spelled
from monitor.outputs.as_json import Json
from monitor.outputs.formats import UNDEFINED, number
from monitor.outputs.terminal.layout import Block, Grid, Paragraph

_MOST_INPUTS = 10
_HEADER = ["Input", "Drift", "Missing", "Missing in baseline", "Most common", "Its share"]


def feature_blocks(features: Json) -> Iterator[Block]:
    rows = [
        [
            name,
            *(number(own[key]) for key in ("drift", "missing_rate", "baseline_missing_rate")),
            UNDEFINED if own["most_common"] is None else spelled(own["most_common"]),
            number(own["most_common_rate"]),
        ]
        for name, own in islice(features.items(), _MOST_INPUTS)
    ]
    part = f"{len(rows)} of {len(features)}, " if len(rows) < len(features) else ""
    yield Grid(f"Inputs, worst first ({part}last day against the week before)", _HEADER, rows)
    for own in islice(features.values(), _MOST_INPUTS):
        if own["broken"]:
            yield Paragraph(f"{own['broken']}.", "red")
