"""Process-wide settings, which a command may make and the library must not."""

import atexit
import ctypes
import gc
import io
import logging
import os
import sys
import time

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def prepare_process() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _keep_freed_memory()
    # Looking for cycles among the libraries' objects would add a tenth to a short run.
    atexit.register(gc.freeze)
    # A console in cp1252 or ASCII cannot show every name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("monitor").setLevel(logging.INFO)


def _keep_freed_memory() -> None:
    """Arrow's allocator and glibc's hand each batch's large arrays back to the kernel, which then
    has to clear that memory for the next batch."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "2000")  # In milliseconds.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None) if os.name == "posix" else None:
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 64 * 2**20)
        mallopt(_ARENA_MAX, 1)
