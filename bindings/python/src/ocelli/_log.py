"""Passes the library's log to the logger `ocelli`."""

import logging
from contextlib import suppress

from ._errors import ForkedError
from ._header import LOG_LEVELS, LogCallback
from ._native import call, copied, inside_callback

_logger = logging.getLogger("ocelli")
_LEVELS: dict[int, int] = {
    code: getattr(logging, name.upper()) for name, code in LOG_LEVELS.items()
}
_OFF = 0
_level = _OFF
_has_stopped = False


def _relay(_data: int | None, level: int, message: int, length: int) -> None:
    with inside_callback():
        _logger.log(_LEVELS[level], "%s", copied(message, length))


_CALLBACK = LogCallback(_relay)


def _set_level(level: int) -> None:
    global _level
    if level != _level:
        _level = level
        # The child of a fork has no log.
        with suppress(ForkedError):
            call("set_log_callback", level, _CALLBACK if level else LogCallback(), None)


def follow_logger() -> None:
    """Asks for only the levels that the logger takes now."""
    if not _has_stopped:
        wanted = (code for code, level in _LEVELS.items() if _logger.isEnabledFor(level))
        _set_level(max(wanted, default=_OFF))


def stop() -> None:
    """Once this returns, no thread of the library's is in the callback or will enter it."""
    global _has_stopped
    _has_stopped = True
    _set_level(_OFF)
