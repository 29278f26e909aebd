"""Reports of downloads and of graphs being written, and bars that show them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._cancel import Cancel
from ._header import TASKS, ProgressCallback
from ._native import Handle, call, copied, inside_callback

_TASK_NAMES = {code: name for name, code in TASKS.items()}
_VERBS = {"download": "Downloading", "prepare": "Preparing"}
_BAR_WIDTH = 20


@dataclass(frozen=True)
class Progress:
    """How far a file's "download" has come in bytes, or a graph's "prepare" in operations."""

    task: str
    name: str
    done: int
    total: int


# None shows bars if standard error is a terminal.
ProgressSetting: TypeAlias = bool | Callable[[Progress], object] | None


class _PlainBar:
    """As much of tqdm's bar as is used here."""

    def __init__(self, desc: str, total: int, **_: Any) -> None:
        self._label, self.total, self.n = desc, total, 0
        self._shown = -1

    def update(self, step: int) -> None:
        self.n += step
        percent = min(100, 100 * self.n // self.total) if self.total else 0
        if percent != self._shown:
            self._shown = percent
            bar = ("#" * (percent * _BAR_WIDTH // 100)).ljust(_BAR_WIDTH)
            print(f"\r{self._label}: {percent:3}% |{bar}|", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        print(file=sys.stderr)


class _Bars:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str], Any] = {}

    def show(self, progress: Progress) -> None:
        key = progress.task, progress.name
        if key not in self._open:
            self._open[key] = self._new(progress)
        bar = self._open[key]
        bar.total = progress.total
        bar.update(progress.done - bar.n)
        if progress.done == progress.total:
            self._open.pop(key).close()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    @staticmethod
    def _new(progress: Progress) -> Any:
        kind: Any
        try:
            from tqdm.auto import tqdm  # type: ignore[import-untyped,unused-ignore]

            kind = tqdm
        except ImportError:
            kind = _PlainBar
        label = f"{_VERBS.get(progress.task, progress.task)} {progress.name}"
        unit = "B" if progress.task == "download" else "op"
        return kind(desc=label, total=progress.total, unit=unit, unit_scale=unit == "B")


class Reporter:
    """Reports during a `with` block. An exception of the caller's function cancels the work."""

    def __init__(self, setting: ProgressSetting, options: Handle, cancel: Cancel) -> None:
        if setting is None:
            setting = bool(sys.stderr) and sys.stderr.isatty()
        self._bars = _Bars()
        self._report = setting if callable(setting) else self._bars.show
        self._cancel = cancel
        self._failure: BaseException | None = None
        # The library may call it for as long as the call runs, so it must live until `__exit__`.
        self._callback: Any = None
        if setting is not False:
            self._callback = ProgressCallback(self._relay)
            call("options_set_progress_callback", options, self._callback, None)

    def _relay(self, _: int | None, task: int, name: int, size: int, done: int, total: int) -> None:
        if self._cancel.is_triggered:
            return
        with inside_callback():
            try:
                task_name = _TASK_NAMES.get(task, f"task {task}")
                self._report(Progress(task_name, copied(name, size), done, total))
            except BaseException as failure:
                self._failure = failure
                self._cancel.trigger()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._callback = None
        self._bars.close()
        if self._failure:
            raise self._failure from None
