"""What the service needs of anything that brings events."""

from typing import TYPE_CHECKING

from monitor.engine.pipeline import Pipeline

if TYPE_CHECKING:  # A report is spared the import.
    from monitor.outputs.prometheus.families import Families

STEP_SECONDS = 0.5
"""The longest that a step waits."""


class Feed:
    def step(self, pipeline: Pipeline) -> None:
        """Gives the pipeline what has come, and moves its clocks."""
        raise NotImplementedError

    def not_ready(self) -> str | None:
        """Why the figures cannot be current, if so. Called from any thread."""
        return None

    def fault(self) -> str | None:
        """Why events cannot be read, if so. Called from any thread."""
        return None

    def add_metrics(self, families: "Families") -> None:
        """Series about the feed itself. Called from any thread."""

    def before_save(self) -> None:
        """Finishes whatever must be durable before the offsets move on."""

    def after_save(self) -> None:
        """The offsets of the last step are stored."""

    def close(self) -> None:
        """Returns promptly."""
