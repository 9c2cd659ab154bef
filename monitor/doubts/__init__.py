"""Where the data contradicts the settings, and which figures that puts in question.
Importing a module declares its checks."""

from monitor.doubts import (  # noqa: F401
    fading,
    meaning,
    rejects,
    repeats,
    scores,
    shadows,
    silence,
    stopped,
    task,
    unmatched,
    vanished,
    words,
)
from monitor.doubts.checks import CHECKS, Context, find_doubts
from monitor.doubts.doubt import Doubt

__all__ = ["CHECKS", "Context", "Doubt", "find_doubts"]
