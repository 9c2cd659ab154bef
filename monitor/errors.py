"""Errors that are shown to people without a traceback."""


class MonitorError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class ConfigError(MonitorError):
    """A wrong setting or call."""


class InputError(MonitorError):
    """An input that cannot be read at all. One bad event is a reject, not an error."""


class StateError(MonitorError):
    """The state directory cannot be opened or saved."""
