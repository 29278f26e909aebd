"""Starts a server on loopback, on a port that the system picks, and stops it again."""

import http.client
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import Command, Failure, environment

HOST = "127.0.0.1"
# Both ocelli and llama-server say this.
LISTENING = re.compile(rf"listening on http://{re.escape(HOST)}:(\d+)\D")
JSON = {"Content-Type": "application/json"}
PATIENCE_S = 300


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_S))

    def get(self, path: str) -> tuple[int, str]:
        with self.connect() as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def status(self, field: str) -> int:
        """From the kernel, which counts memory in KiB."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def wait_until_ready(process: subprocess.Popen[bytes], log: Path) -> Server:
    deadline = time.monotonic() + PATIENCE_S
    while process.poll() is None and time.monotonic() < deadline:
        if found := LISTENING.search(log.read_text(errors="replace")):
            server = Server(process, int(found[1]))
            if server.get("/health")[0] == 200:
                return server
        time.sleep(0.1)
    raise Failure("the server did not get ready")


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def serving(command: Command, variables: Mapping[str, object] | None = None) -> Iterator[Server]:
    words = [str(word) for word in [*command, "--host", HOST, "--port", 0]]
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=environment(variables),
            )
        except OSError as error:
            raise Failure(str(error)) from error
        try:
            yield wait_until_ready(process, log)
        except (Failure, OSError, http.client.HTTPException) as error:
            tail = log.read_text(errors="replace")[-3000:]
            raise Failure(f"{shlex.join(words)}\n{error}\nIts output ends:\n{tail}") from error
        finally:
            stop(process)
