"""A monitor for tests that kill it again and again. Each start is a fork that has its imports."""

import os
import sys
from multiprocessing import context, set_forkserver_preload
from pathlib import Path

from tests.support.process import Monitor

_IMPORTED = [__name__, "monitor.commands.cli", "monitor.commands.run", "monitor.cluster.feed"]
_IMPORTED += ["monitor.service.kafka_feed", "pyarrow.parquet", "scipy.special"]


class _Fork(context.ForkServerProcess):
    """With what tests use of `Popen`."""

    returncode = context.ForkServerProcess.exitcode

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode


class AlwaysSavingMonitor(Monitor):
    """It saves at every step, so that kills land in saves."""

    def spawn(self):
        set_forkserver_preload(_IMPORTED)
        fork = _Fork(target=_run, args=(self.command[2:], self.folder, self.environment))
        fork.start()
        return fork


def _run(arguments, folder, environment):
    from monitor.commands.cli import main
    from monitor.service.loop import Chore

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with Path("log").open("a") as log:
        for stream in sys.stdout, sys.stderr:
            os.dup2(log.fileno(), stream.fileno())
    sys.argv, Chore.is_due = arguments, lambda *_: True
    main()
