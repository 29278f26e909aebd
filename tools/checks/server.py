"""Runs `ocelli serve` on loopback, for the programs that try its clients."""

import base64
import mimetypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.repository import ROOT

READY = "listening on "
SHUTDOWN_SECONDS = 60


@contextmanager
def serving(*arguments: str | Path, folder: Path = ROOT) -> Iterator[str]:
    """Gives the base URL. The command is `OCELLI_COMMAND`, or the one that `cargo build` left."""
    ocelli = Path(os.environ.get("OCELLI_COMMAND", ROOT / "target/debug/ocelli")).absolute()
    command = [ocelli, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            line = server.stdout.readline()
            if not line.startswith(READY):
                raise RuntimeError(f"the server did not start; it printed {line!r}")
            yield line.removeprefix(READY).strip()
            server.terminate()
            if status := server.wait(SHUTDOWN_SECONDS):
                raise RuntimeError(f"the server ended with status {status}")
        finally:
            server.kill()


def data_url(file: Path) -> str:
    kind, _ = mimetypes.guess_type(file)
    return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"
