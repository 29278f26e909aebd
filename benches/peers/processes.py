"""Starts programs: quietly for set-up, and under measurement."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

Command = Sequence[object]


class Failure(Exception):
    """A program failed, or did other work than it was asked for."""


@dataclass
class Finished:
    stdout: str
    stderr: str
    peak_mib: float
    read_bytes: int


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def bytes_read() -> int:
    """By this process and by the children that it has waited for. Mapped pages do not count."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["rchar"])


def environment(variables: Mapping[str, object] | None) -> dict[str, str]:
    settings = {"ORT_DISABLE_TELEMETRY": 1, "HF_HUB_DISABLE_TELEMETRY": 1, **(variables or {})}
    return os.environ | {name: str(value) for name, value in settings.items()}


def execute(
    command: Command, variables: Mapping[str, object] | None = None, also_success: int = 0
) -> Finished:
    """A child's peak starts from its parent's, so this process must import nothing large."""
    words, settings = [str(word) for word in command], environment(variables)
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            child = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=settings, cwd=ROOT
            )
        except OSError as error:
            raise Failure(str(error)) from error
        before = bytes_read()
        _, status, usage = os.wait4(child.pid, 0)
        read = bytes_read() - before
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    if child.returncode not in (0, also_success):
        tail = f"{stdout[-1500:]}\n{stderr[-3000:]}"
        raise Failure(f"{shlex.join(words)[:600]}\nexited with {child.returncode}:\n{tail}")
    return Finished(stdout, stderr, usage.ru_maxrss / 1024, read)


def build(command: Command, variables: Mapping[str, object] | None = None) -> str:
    return execute(["nice", "-n", 19, *command], variables).stdout
