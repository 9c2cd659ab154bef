"""The command line, run in the test's own process so that it is quick."""

import json
from typing import NamedTuple

from typer.testing import CliRunner

from monitor.commands.cli import app
from monitor.errors import MonitorError


class Result(NamedTuple):
    output: str
    error: str | None
    """What the process would print before it exits with 2."""

    def json(self):
        assert self.error is None, self.error
        return json.loads(self.output)


def monitor(*arguments, **settings):
    """Each of `settings` is a `--set`, with `__` for a dot."""
    sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    try:
        result = CliRunner().invoke(app, [*map(str, arguments), *sets], catch_exceptions=False)
    except MonitorError as error:
        return Result("", str(error))
    assert result.exit_code == 0, result.output
    return Result(result.stdout, None)
