"""The detectors. A new one is a file of its own and a line here."""

from typing import Any

from monitor.alerts import limits
from monitor.alerts.detector import Detector

DETECTORS: dict[str, Detector[Any]] = {
    "recall_floor": limits.RECALL_FLOOR,
    "cost_ceiling": limits.COST_CEILING,
}
"""By the name that their state is saved under. Where several hold one episode, it shows the
figures of the last: so provisional paths come first."""
