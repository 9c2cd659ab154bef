"""The facts that link figures to doubts."""

from enum import Flag, auto


class Fact(Flag):
    """What a figure rests on, and a doubt can put in question."""

    NONE = 0
    EVENTS = auto()
    """Each event was counted, and once. Every figure but the plain count rests on this."""
    FLAGS = auto()
    SCORES = auto()
    CATCHES = auto()
    FALSE_ALARMS = auto()
    MISSES = auto()
    PASSES = auto()
    """Legitimate events that were not flagged."""
    UNBLOCKED = auto()
    """Flagged events can get a label. Where they cannot, bounds take the place of figures."""
    STOPS = auto()
    """It is known which events were stopped."""
    FINAL = auto()
    """Labels have had the time to come."""
    CLASSES = auto()
    """No classes were pooled."""
    AMOUNTS = auto()
    """They are in one currency, at the present rates. Every figure in money rests on this."""

    LABELS = CATCHES | FALSE_ALARMS | MISSES | PASSES
    FLAGGED = CATCHES | FALSE_ALARMS | UNBLOCKED
    FRAUDS = CATCHES | MISSES | UNBLOCKED
    TRUTHS = LABELS | UNBLOCKED
    DECISIONS = TRUTHS | FLAGS
    RANKING = TRUTHS | SCORES
    LABELLED_SCORES = LABELS | SCORES | STOPS
