"""What test_process.py runs in interpreters of their own. Each prints "done" at its end."""

import asyncio
import atexit
import io
import logging
import os
import sys
import threading
import time
import warnings
from typing import Any

import ocelli
from support import RECEIPT, VISION_MODEL, assert_matches, load, references

CASE = references(VISION_MODEL)["text"]


def answers_well(asked: ocelli.Model | ocelli.Session) -> None:
    assert_matches(asked.generate(CASE["messages"], max_new_tokens=12), CASE)


def ready() -> None:
    print("ready", flush=True)


class Announcing(os.PathLike[str]):
    """Shows that the request is under way."""

    def __fspath__(self) -> str:
        ready()
        return str(RECEIPT)


def interrupted(folder: Any, way: str) -> None:
    model = ocelli.Model(folder, precision="f32", threads=1, feature_cache_bytes=0)
    session, cancel = model.session(keep_history=way != "batch"), ocelli.Cancel()
    last = Announcing()
    pictures = [RECEIPT] * (0 if way == "decoding" else 200) + [last]
    try:
        if way == "extract":
            model.extract(str, pictures)
        elif way == "stream":
            list(session.stream("Hm?", pictures, ignore_eos=True))
        elif way == "batch":
            session.generate_batch(["Hm?"], [pictures], ignore_eos=True)
        else:
            session.generate("Hm?", pictures, ignore_eos=True, cancel=cancel)
    except KeyboardInterrupt:
        # This waits for the session, whose history must not have the question.
        answers_well(session)
        assert not cancel.is_triggered
        print("done")


def interrupted_load() -> None:
    was_raised = threading.Event()

    class Stalling(logging.Handler):
        """The load cannot end before its caller has the exception."""

        def emit(self, record: logging.LogRecord) -> None:
            if not was_raised.is_set():
                ready()
                was_raised.wait()

    logging.basicConfig(level=logging.INFO, handlers=[Stalling()])
    try:
        load(VISION_MODEL)
    except KeyboardInterrupt:
        was_raised.set()
        answers_well(load(VISION_MODEL))
        print("done")


def exit_with_everything_open(folder: Any) -> None:
    logging.basicConfig(level=logging.DEBUG, stream=io.StringIO())
    model = load(folder)
    stream = model.session().stream("Hm?", ignore_eos=True)
    next(stream)
    globals()["left_open"] = stream, model.batch(), ocelli.Image(RECEIPT)
    is_running = threading.Event()

    def ask_for_ever() -> None:
        while True:
            for _ in model.stream("Hm?", ignore_eos=True):
                is_running.set()

    def at_exit() -> None:
        answers_well(model)
        print("done")

    threading.Thread(target=ask_for_ever, daemon=True).start()
    threading.Thread(target=lambda: model.generate("Hm?", ignore_eos=True), daemon=True).start()
    is_running.wait()
    atexit.register(at_exit)


def interrupted_loop(folder: Any) -> None:
    """Unlike `asyncio.run`, this leaves the task as it is."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(load(folder).agenerate("Hm?", Announcing(), ignore_eos=True))
    loop.set_exception_handler(lambda *_: None)
    try:
        loop.run_until_complete(task)
    except KeyboardInterrupt:
        print("done")


def exit_beside_loops(folder: Any) -> None:
    """A daemon's request is cancelled, and another thread may still ask."""
    model = load(folder)

    async def ask_for_ever() -> None:
        while True:
            await model.agenerate("Hm?", ignore_eos=True)

    def ask_late() -> None:
        threading.main_thread().join()
        assert_matches(asyncio.run(model.agenerate(CASE["messages"], max_new_tokens=12)), CASE)
        print("done")

    threading.Thread(target=lambda: asyncio.run(ask_for_ever()), daemon=True).start()
    threading.Thread(target=ask_late).start()
    time.sleep(0.3)


def forked() -> None:
    model = load(VISION_MODEL)
    session = model.session()
    answers_well(session)
    warnings.simplefilter("ignore", DeprecationWarning)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        answers_well(session)
        print("done")
        return
    for asked in (model, session):
        try:
            answers_well(asked)
        except ocelli.ForkedError:
            asked.close()
        else:
            sys.exit("an inherited handle answered")
    assert ocelli.Image(RECEIPT).size == (480, 640)


def imports() -> None:
    load(VISION_MODEL).generate("Hm?", RECEIPT, schema=list[bool], max_new_tokens=2)
    assert not {"numpy", "PIL", "pydantic", "tqdm", "typing_extensions"} & sys.modules.keys()
    print("done")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
