"""A snapshot as JSON, as Prometheus metrics, as a page and as a table."""
