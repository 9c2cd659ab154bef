"""The engine inside another Python program: a notebook, or a scoring service."""
