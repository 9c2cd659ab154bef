"""Figures derived from summaries. Each is an array over series, NaN where undefined."""
