"""Where the wheel keeps its binaries, and where pip has put the engines."""

import os
import re
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).resolve().parent
_LIBRARY = {"win32": "ocelli.dll", "darwin": "libocelli.dylib"}.get(sys.platform, "libocelli.so")
_COMMAND = "ocelli.exe" if sys.platform == "win32" else "ocelli"


class _Engine(NamedTuple):
    option: str
    variable: str
    distributions: tuple[str, ...]
    oldest: tuple[int, int]
    stem: str


_ENGINES = (
    _Engine(
        option="onnx_library",
        variable="OCELLI_ONNXRUNTIME",
        distributions=("onnxruntime-gpu", "onnxruntime"),
        oldest=(1, 32),
        stem="onnxruntime",
    ),
    _Engine(
        option="openvino_library",
        variable="OCELLI_OPENVINO",
        distributions=("openvino",),
        oldest=(2026, 4),
        stem="openvino_c",
    ),
)

_kept_options: dict[str, str] = {}


def library_path() -> Path:
    """The library that OCELLI_LIBRARY names, or else the wheel's own."""
    return Path(os.environ.get("OCELLI_LIBRARY") or _PACKAGE / "lib" / _LIBRARY)


def command_path() -> Path:
    return _PACKAGE / "bin" / _COMMAND


def engine_options() -> dict[str, str]:
    """Load options that point to the engines' wheels. A caller's own options go over them."""
    wheels = {engine.option: library for engine, library in _unnamed_engines().items()}
    return wheels | _kept_options


def keep_engines(options: Mapping[str, Any]) -> None:
    """After a load. A process holds one library of each engine, so later ones need the same."""
    for engine in _ENGINES:
        if (place := options.get(engine.option)) and os.path.exists(place):
            _kept_options[engine.option] = os.path.abspath(place)


def engine_variables() -> dict[str, str]:
    """Variables that point the command to the engines' wheels."""
    return {engine.variable: library for engine, library in _unnamed_engines().items()}


def _unnamed_engines() -> dict[_Engine, str]:
    unnamed = (engine for engine in _ENGINES if not os.environ.get(engine.variable))
    return {engine: library for engine in unnamed if (library := _installed_library(engine))}


def _installed_library(engine: _Engine) -> str | None:
    """Read from pip's records, since importing an engine is slow and may send telemetry.

    A place that is named is final, so a wheel that is too old is passed over: the library then
    searches on. The file itself is named, because builds of different versions share one folder.
    """
    file_name = re.compile(rf"(lib)?{engine.stem}(\.\d+)*\.(so|dylib|dll)(\.\d+)*")
    for name in engine.distributions:
        try:
            wheel = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        if tuple(map(int, re.findall(r"\d+", wheel.version)[:2])) < engine.oldest:
            continue
        for file in wheel.files or ():
            if file_name.fullmatch(file.name) and os.path.isfile(file.locate()):
                return os.path.abspath(file.locate())
    return None
