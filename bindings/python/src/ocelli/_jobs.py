"""Runs the library's long calls so that Ctrl-C and asyncio can end them.

Python handles a signal only on the main thread, and only between calls into C. So that thread
hands the work to another and waits. When it is interrupted, it cancels the work and raises at
once; the work winds down behind it.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from . import _log
from ._native import free_postponed
from ._workers import Workers

Result = TypeVar("Result")

# On Windows a signal does not end a wait.
_POLL_SECONDS = 0.05
_EXIT_SECONDS = 30

# The jobs of threads other than the main one, and those that were handed to the workers.
_running: set[Job[Any]] = set()
_submitted: dict[Future[Any], Job[Any]] = {}
_is_exiting = False
_workers = Workers()


class Turn:
    """Makes the jobs of one session wait for each other, and so for one that is winding down."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = os.getpid()

    def lock(self) -> threading.Lock:
        # A fork may have copied it while it was held. The library refuses the call anyway.
        return self._lock if self._process == os.getpid() else threading.Lock()


@dataclass(frozen=True, eq=False)
class Job(Generic[Result]):
    """Work, and how to end it if its caller stops waiting."""

    work: Callable[[], Result]
    abandon: Callable[[], None]
    turn: Turn | None = None

    def run(self) -> Result:
        if threading.current_thread() is not threading.main_thread():
            return self._perform_unless_exiting()
        try:
            future = self._submit(self._perform)
            while not wait([future], _POLL_SECONDS).done:
                pass
        except BaseException:
            self.abandon()
            raise
        try:
            return future.result()
        finally:
            # Its exception's traceback has this frame, which would make a cycle.
            del future

    async def run_async(self) -> Result:
        import asyncio

        is_main = threading.current_thread() is threading.main_thread()
        perform = self._perform if is_main else self._perform_unless_exiting
        try:
            return await asyncio.wrap_future(self._submit(perform))
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt):
            self.abandon()
            raise

    def _submit(self, perform: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        future.add_done_callback(lambda done: _submitted.pop(done, None))
        try:
            _submitted[future] = self
            _workers.submit(perform, future)
        except BaseException:
            future.cancel()
            raise
        return future

    def _perform(self) -> Result:
        _log.follow_logger()
        try:
            with self.turn.lock() if self.turn else nullcontext():
                return self.work()
        finally:
            free_postponed()

    def _perform_unless_exiting(self) -> Result:
        """A daemon thread must be out of the engine before the process unloads that."""
        _running.add(self)
        try:
            if not _is_exiting:
                return self._perform()
        except Exception:
            if not _is_exiting:
                raise
        finally:
            _running.discard(self)
        raise SystemExit  # This ends only the thread, and silently.


@atexit.register
def _wind_down() -> None:
    global _is_exiting
    _is_exiting = True
    try:
        for job in _running.copy().union(_submitted.copy().values()):
            job.abandon()
        deadline = time.monotonic() + _EXIT_SECONDS
        while _submitted or _workers.is_busy or (_running and time.monotonic() < deadline):
            time.sleep(_POLL_SECONDS / 10)
    finally:
        _log.stop()


def _forget_parents_threads() -> None:
    global _workers
    _workers = Workers()
    _submitted.clear()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_threads)
