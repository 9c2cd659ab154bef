"""Runs an engine: feeds it, saves it, and serves its snapshots."""
