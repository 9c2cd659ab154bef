"""Alerts that do not wait for labels to mature, and the one that says that labels have stopped."""
