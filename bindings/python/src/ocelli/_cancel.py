"""Ends calls from another thread."""

from __future__ import annotations

import weakref
from contextlib import suppress

from ._errors import ForkedError, InvalidArgumentError
from ._native import Handle, call


class Cancel:
    """Ends the calls that were given it as `cancel=`, later ones included.

    An answer then finishes as `cancelled`, and any other call raises `CancelledError`.
    """

    def __init__(self) -> None:
        self._handle = Handle("cancel").make("cancel_new")
        self._is_triggered = False
        self._followers: set[weakref.ref[Cancel]] = set()

    @property
    def is_triggered(self) -> bool:
        return self._is_triggered

    def trigger(self) -> None:
        """Any thread, and a signal handler, may call this."""
        self._is_triggered = True
        # Nothing that it could end runs in the child of a fork.
        with suppress(ForkedError):
            call("cancel_trigger", self._handle)
        for reference in self._followers.copy():
            if follower := reference():
                follower.trigger()


def following(*leaders: Cancel | None) -> Cancel:
    """One call's own cancel, so that interrupting that call does not trigger the caller's."""
    own = Cancel()
    for leader in leaders:
        if leader is None:
            continue
        if not isinstance(leader, Cancel):
            raise InvalidArgumentError(f"cancel is a {type(leader).__name__}, not an ocelli.Cancel")
        leader._followers.add(weakref.ref(own, leader._followers.discard))
        if leader.is_triggered:
            own.trigger()
    return own
