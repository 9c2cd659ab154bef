"""Scale-out: workers turn batches into deltas, and one process merges them."""
