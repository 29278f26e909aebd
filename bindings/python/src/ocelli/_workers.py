"""A pool of daemon threads.

Python joins the threads of a `ThreadPoolExecutor` before it calls any `atexit` function, so
nothing could cancel their work at exit.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

# Most of them only wait for one of a model's places, so this is not about cores.
_MOST_THREADS = 256


class Workers:
    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._unstarted = threading.Semaphore(_MOST_THREADS)
        self._busy: set[int] = set()

    @property
    def is_busy(self) -> bool:
        """It stays true after a future is done, while the work's handles are freed."""
        return bool(self._busy)

    def submit(self, work: Callable[[], Any], future: Future[Any]) -> None:
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, name="ocelli", daemon=True).start()
            except RuntimeError:  # The interpreter is exiting, and starts no more threads.
                self._unstarted.release()
                _settle(work, future)
                return
        self._queue.put((work, future))

    def _serve(self) -> None:
        while True:
            task: list[Any] = list(self._queue.get())
            self._busy.add(threading.get_ident())
            _settle(task.pop(0), task.pop())
            self._busy.discard(threading.get_ident())
            self._idle.release()


def _settle(work: Callable[[], Any], future: Future[Any]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        result = work()
    except BaseException as failure:
        future.set_exception(failure)
        # The exception's traceback has this frame, which would make a cycle.
        del work, future
    else:
        del work
        future.set_result(result)
