"""Signals, exit, fork, the freeing of handles, the log and progress."""

import io
import logging
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import ocelli
from ocelli import _native
from support import (
    QUESTION,
    RECEIPT,
    TEXT_CASE,
    TEXT_MODEL,
    assert_matches,
    load,
    outcome,
    start_script,
)

DONE = (0, "done\n", "")


def interrupt(process: "subprocess.Popen[str]") -> tuple[int, str, str]:
    assert process.stdout
    assert process.stdout.readline() == "ready\n", outcome(process)
    # Any moment must do. This makes it likely that the engine is running.
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    return outcome(process)


@pytest.mark.parametrize("way", ["decoding", "pictures", "stream", "batch", "extract"])
def test_ctrl_c_ends_a_request_and_leaves_the_model_usable(endless_folder: Path, way: str) -> None:
    assert interrupt(start_script("interrupted", endless_folder, way)) == DONE


def test_ctrl_c_does_not_wait_for_a_load() -> None:
    assert interrupt(start_script("interrupted_load")) == DONE


def test_a_program_exits_with_open_handles_and_busy_daemons(endless_folder: Path) -> None:
    assert outcome(start_script("exit_with_everything_open", endless_folder)) == DONE


def test_a_program_exits_during_an_async_request(endless_folder: Path) -> None:
    assert interrupt(start_script("interrupted_loop", endless_folder)) == DONE
    assert outcome(start_script("exit_beside_loops", endless_folder)) == DONE


@pytest.mark.parametrize("scenario", ["forked", "imports"])
def test_a_scenario(scenario: str) -> None:
    assert outcome(start_script(scenario)) == DONE


@pytest.fixture
def frees(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The kinds of the handles that are made from now on, as each is freed."""
    freed: list[str] = []

    def noting(kind: str, free: Callable[[Any], None]) -> Callable[[Any], None]:
        return lambda address: (free(address), freed.append(kind))[0]  # type: ignore[func-returns-value]

    for kind in ("model", "session", "generation", "image"):
        name = f"{kind}_free"
        monkeypatch.setitem(_native.functions(), name, noting(kind, _native.functions()[name]))
    return freed


def test_handles_are_freed_once_and_in_any_order(frees: list[str]) -> None:
    with load(TEXT_MODEL) as model:
        session = model.session()
    assert frees == ["model"]
    model.close()
    with pytest.raises(ocelli.InvalidArgumentError, match="the model is closed"):
        model.generate("Hm?")
    stream = session.stream(QUESTION, max_new_tokens=12)
    session.close()
    assert "".join(stream) == TEXT_CASE["text"]
    assert frees == ["model", "session", "generation"]


def test_closing_waits_for_a_call_and_the_collector_for_a_callback(frees: list[str]) -> None:
    model = load(TEXT_MODEL)

    class Closing(os.PathLike[str]):
        def __fspath__(self) -> str:
            model.close()
            assert frees == []
            return str(TEXT_MODEL)

    answer = model.generate(TEXT_CASE["messages"], files=Closing(), max_new_tokens=12)
    assert_matches(answer, TEXT_CASE)
    assert frees == ["model", "generation"]
    image = ocelli.Image.from_pixels(b"a", "grey", 1, 1)
    with _native.inside_callback():
        del image
    assert "image" not in frees
    ocelli.inspect(TEXT_MODEL)
    assert "image" in frees


def test_a_handle_is_not_pickled() -> None:
    with pytest.raises(TypeError, match="ocelli.Image cannot be pickled"):
        pickle.dumps(ocelli.Image(RECEIPT))


def test_the_log_follows_the_loggers_level(caplog: pytest.LogCaptureFixture) -> None:
    model = load(TEXT_MODEL)
    assert caplog.records == []
    answer = model.generate([{"role": "user", "content": "Hm?", "mood": 1}], max_new_tokens=1)
    (warning,) = answer.warnings
    assert caplog.record_tuples == [("ocelli", logging.WARNING, warning.message)]
    with caplog.at_level(logging.INFO, "ocelli"):
        load(TEXT_MODEL)
    assert caplog.records[-1].levelno == logging.INFO


def test_progress_goes_to_a_function_which_may_end_the_work(tmp_path: Path) -> None:
    reports: list[ocelli.Progress] = []
    folder = tmp_path / "prepared"
    ocelli.prepare(TEXT_MODEL, folder, precision="f32", progress=reports.append)
    assert {report.task for report in reports} == {"prepare"}
    assert reports[-1].done == reports[-1].total > 0
    assert_matches(load(folder).generate(QUESTION, max_new_tokens=12), TEXT_CASE)
    with pytest.raises(ZeroDivisionError):
        ocelli.prepare(TEXT_MODEL, tmp_path / "other", progress=lambda _: 1 / 0)


@pytest.mark.parametrize(
    ("is_terminal", "setting", "has_tqdm", "is_shown"),
    [
        (True, None, True, True),
        (True, None, False, True),
        (True, False, False, False),
        (False, None, False, False),
        (False, True, False, True),
    ],
)
def test_bars_are_for_a_terminal(
    monkeypatch: pytest.MonkeyPatch,
    tmp_path: Path,
    is_terminal: bool,
    setting: bool | None,
    has_tqdm: bool,
    is_shown: bool,
) -> None:
    class Screen(io.StringIO):
        def isatty(self) -> bool:
            return is_terminal

    monkeypatch.setattr(sys, "stderr", screen := Screen())
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    ocelli.prepare(TEXT_MODEL, tmp_path, precision="f32", progress=setting)
    shown = screen.getvalue()
    assert ("Preparing" in shown and "100%" in shown) if is_shown else shown == ""
    assert ("op/s" in shown) == has_tqdm
