"""What a server holds while it is at rest, and whether that grows."""

import os
import time
from dataclasses import dataclass
from itertools import combinations
from statistics import median

from processes import Failure
from servers import Server

RUNNING, QUEUED = "ocelli_answers_running", "ocelli_answers_queued"
CANCELLED = 'ocelli_answers_total{outcome="cancelled"}'
MEMORY, THREADS, FILES = "Memory, KiB", "Threads", "Open files"
# The most that each may grow in 1,000 requests.
MOST_GROWTH = {MEMORY: 1024, THREADS: 1, FILES: 1}
SECONDS_TO_COME_TO_REST = 10


@dataclass
class Reading:
    requests: int
    gauges: dict[str, int]


def metrics(server: Server) -> dict[str, float]:
    lines = [line for line in server.get("/metrics")[1].splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def wait_for_rest(server: Server) -> None:
    deadline = time.monotonic() + SECONDS_TO_COME_TO_REST
    while (now := metrics(server))[RUNNING] or now[QUEUED]:
        if time.monotonic() > deadline:
            raise Failure(f"with no client, {now[RUNNING]:.0f} run and {now[QUEUED]:.0f} wait")
        time.sleep(0.02)
    # For the last connection to close.
    time.sleep(0.1)


def read(server: Server, requests: int) -> Reading:
    # Mapped files are left out: the embedding table's pages come in as new tokens are met.
    memory = sum(server.status(field) for field in ("RssAnon", "RssShmem", "VmSwap"))
    files = len(os.listdir(f"/proc/{server.process.pid}/fd"))
    return Reading(requests, {MEMORY: memory, THREADS: server.status("Threads"), FILES: files})


def growth(readings: list[Reading], gauge: str) -> float:
    """In 1,000 requests, as the median slope of all pairs, which a few odd readings cannot move."""
    return 1000 * median(
        (late.gauges[gauge] - early.gauges[gauge]) / (late.requests - early.requests)
        for early, late in combinations(readings, 2)
    )
