"""The `ocelli` command of the installed wheel."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest

TINY_MODEL = Path(__file__).parents[3] / "tests/fixtures/llama"
SCRIPT = [Path(sysconfig.get_path("scripts"), "ocelli")]
MODULE = [sys.executable, "-m", "ocelli"]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OCELLI_CACHE", str(tmp_path))
    # Without pip in reach, the command cannot fetch an engine of its own.
    monkeypatch.setenv("PATH", str(tmp_path))


def run(*arguments, launcher=SCRIPT):
    return subprocess.run([*launcher, *arguments], capture_output=True, text=True, timeout=300)


def onnx_runtime():
    engines = json.loads(run("doctor", "--json").stdout)["engines"]
    return next(engine for engine in engines if engine["backend"] == "onnx")


@pytest.mark.parametrize("launcher", [SCRIPT, MODULE], ids=["script", "module"])
def test_it_answers_without_setup(launcher):
    result = run("run", TINY_MODEL, "Well?", "--regex", "sí", launcher=launcher)
    assert (result.returncode, result.stdout) == (0, "sí\n"), result.stderr


def test_the_wheel_has_the_programs_version():
    assert run("--version").stdout == f"ocelli {metadata.version('ocelli')}\n"


def test_the_engine_is_the_installed_wheels():
    folder = metadata.distribution("onnxruntime").locate_file("onnxruntime/capi")
    assert Path(onnx_runtime()["library"]).parent.samefile(folder)


def test_a_variable_goes_before_the_wheel(monkeypatch):
    monkeypatch.setenv("OCELLI_ONNXRUNTIME", "/elsewhere")
    assert "from /elsewhere" in onnx_runtime()["error"]


@pytest.mark.parametrize("launcher", [SCRIPT, MODULE], ids=["script", "module"])
def test_exit_codes_pass_through(launcher):
    assert run("--no-such-flag", launcher=launcher).returncode == 2
    cut = ["run", TINY_MODEL, "Well?", "--regex", "a{500}", "--max-new-tokens", "1"]
    assert run(*cut, launcher=launcher).returncode == 3


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")
@pytest.mark.parametrize(
    ("name", "code"), [("SIGINT", 0), ("SIGTERM", 0), ("SIGKILL", -9), ("SIGXFSZ", -25)]
)
def test_signals_reach_the_program(name, code):
    without_a_core_file = ["/bin/sh", "-c", 'ulimit -c 0; exec "$0" "$@"']
    command = [*without_a_core_file, *SCRIPT, "serve", TINY_MODEL, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline().startswith("listening on http://127.0.0.1:")
            server.send_signal(signal.Signals[name])
            # The pipe closes only when no process is left behind.
            server.communicate(timeout=60)
        finally:
            server.kill()
    assert server.returncode == code
