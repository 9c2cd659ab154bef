"""History, offsets and the ledger on disk, saved as one."""
