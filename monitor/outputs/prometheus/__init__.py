"""Snapshots as Prometheus metric families. An undefined value has no series."""

from monitor.engine.snapshot import Snapshot
from monitor.outputs.prometheus import alerts, features, figures, status
from monitor.outputs.prometheus.families import Families, FamilyCollector, exposition

__all__ = ["FamilyCollector", "exposition", "snapshot_families"]


def snapshot_families(snapshot: Snapshot, url: str | None = None) -> Families:
    """`url` is that of the page, if one is served."""
    families = Families()
    status.add_status(families, snapshot)
    alerts.add_alerts(families, snapshot, url)
    features.add_features(families, snapshot)
    figures.add_figures(families, snapshot)
    return families
