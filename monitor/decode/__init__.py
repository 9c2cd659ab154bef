"""Turns what a source read into validated events and counted rejects.

A format only turns payloads into raw `Columns`. `rows.to_batch` gives them their meaning.
"""
