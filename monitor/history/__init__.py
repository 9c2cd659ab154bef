"""Summaries over time, in buckets that grow with age."""
