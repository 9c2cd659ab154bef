"""The pipeline from decoded batches to snapshots. It does no I/O of its own."""
