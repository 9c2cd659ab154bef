"""Counts and sums that merge: all that is remembered of the events."""
