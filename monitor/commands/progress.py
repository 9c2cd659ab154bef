"""A progress bar on standard error, once reading has taken long enough to want one."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done."""
    started = time.monotonic()
    with ExitStack() as stack:

        @cache
        def shown() -> Callable[[float], None]:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True)
            task = stack.enter_context(bar).add_task("Reading", total=1)
            return lambda share: bar.update(task, completed=share)

        def update(share: float) -> None:
            if sys.stderr.isatty() and time.monotonic() - started > _QUIET_SECONDS:
                shown()(share)

        yield update
