"""A worker that notes what it does and when, for another process to read."""

import json
import os
import resource
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from ocelli.ray import Extract

Step = Literal["loading", "loaded", "begun", "ended"]


@dataclass(frozen=True)
class Entry:
    step: Step
    pid: int
    sources: list[str]
    # On Linux, the monotonic clock is the same in every process.
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    threads: int | None
    is_pinned: bool


class JournalledExtract(Extract):
    def __init__(self, *arguments: Any, journal: Path, **options: Any) -> None:
        self._journal, self._cores = journal, os.sched_getaffinity(0)
        self._note("loading", [])
        super().__init__(*arguments, **options)
        self._note("loaded", [])

    def __call__(self, batch: pa.Table) -> pa.Table:
        sources = batch["source"].to_pylist()
        self._note("begun", sources)
        rows = super().__call__(batch)
        self._note("ended", sources)
        return rows

    def _note(self, step: Step, sources: list[str]) -> None:
        entry = Entry(
            step=step,
            pid=os.getpid(),
            sources=sources,
            seconds=time.monotonic(),
            cpu_seconds=time.process_time(),
            peak_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10,
            threads=None if step == "loading" else self.threads,
            is_pinned=self._has_pinned_thread(),
        )
        with self._journal.open("a") as journal:
            journal.write(json.dumps(asdict(entry)) + "\n")

    def _has_pinned_thread(self) -> bool:
        for thread in os.listdir("/proc/self/task"):
            try:
                if os.sched_getaffinity(int(thread)) != self._cores:
                    return True
            except ProcessLookupError:
                continue
        return False


def read_journal(path: Path) -> list[Entry]:
    """Without a last line that is still being written."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [Entry(**json.loads(line)) for line in lines]
