"""Alerts: evidence is gathered from each batch, detectors judge it, and episodes tell the user."""
