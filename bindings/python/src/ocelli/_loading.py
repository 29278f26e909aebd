"""The calls that take a model's name, and what belongs to the whole process."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from ctypes import c_uint64
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _installation, _snapshot
from ._cancel import Cancel, following
from ._image import Pictures
from ._jobs import Job, Result
from ._messages import Prompt
from ._native import Handle, call, functions, read, read_text, text, unsigned
from ._options import LoadOptions
from ._progress import ProgressSetting, Reporter
from ._request import Request, RequestOptions, make_options, option_names, refuse_options_of
from ._video import Clips

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A folder, a GGUF file or a hub name.
ModelName: TypeAlias = str | os.PathLike[str]


class ModelOptions(LoadOptions, total=False):
    progress: ProgressSetting
    """Whether to show bars, or a function to tell. By default there are bars on a terminal."""
    cancel: Cancel | None
    """Ends a download or the writing of graphs from another thread."""


class InspectOptions(ModelOptions, RequestOptions, total=False):
    pass


def loading_job(
    given: Mapping[str, Any], work: Callable[[Handle], Result], made: Handle | None = None
) -> Job[Result]:
    """`work` gets the options. If the caller stops waiting, `made` is closed."""
    values = _snapshot.of_options(given)
    refuse_options_of("generation", values, "give it to each request")
    cancel, progress = following(values.pop("cancel", None)), values.pop("progress", None)

    def with_options() -> Result:
        named = {name: value for name, value in values.items() if value is not None}
        options = make_options(values | _installation.engine_options() | named, cancel)
        with Reporter(progress, options, cancel):
            result = work(options)
        if made is not None:
            _installation.keep_engines(named)
        return result

    def abandon() -> None:
        cancel.trigger()
        if made:
            made.close()

    return Job(with_options, abandon)


def _report(name: str, *arguments: Any) -> dict[str, Any]:
    with Handle("report").make(name, *arguments) as report:
        members: dict[str, Any] = json.loads(read_text("report_json", report))
    return members


def inspect(
    name: ModelName,
    prompt: Prompt | None = None,
    images: Pictures | None = None,
    *,
    videos: Clips | None = None,
    **options: Unpack[InspectOptions],
) -> dict[str, Any]:
    """What a model is and would be fed, as `ocelli inspect --json` has it. It needs no engine."""
    values: dict[str, Any] = dict(options)
    progress = values.pop("progress", None)
    loading = {key: values.pop(key) for key in option_names()["loading"] if key in values}
    request = Request([] if prompt is None else prompt, images, videos, None, values)

    def work() -> dict[str, Any]:
        messages, settings = request.handles(loading)
        has_prompt = any(each is not None for each in (prompt, images, videos))
        with Reporter(progress, settings, request.cancel):
            return _report("inspect", *text(name), messages if has_prompt else None, settings)

    return Job(work, request.cancel.trigger).run()


def _preparing(name: ModelName, folder: ModelName, options: Mapping[str, Any]) -> Job[None]:
    return loading_job(options, lambda made: call("prepare", *text(name), *text(folder), made))


def prepare(name: ModelName, folder: ModelName, **options: Unpack[ModelOptions]) -> None:
    """Writes a self-contained copy of a model into a new or empty folder."""
    _preparing(name, folder, options).run()


async def aprepare(name: ModelName, folder: ModelName, **options: Unpack[ModelOptions]) -> None:
    """As `prepare`."""
    await _preparing(name, folder, options).run_async()


def engines(**options: Unpack[ModelOptions]) -> dict[str, Any]:
    """The engines and devices that a load would find, as `ocelli doctor --json` has them."""
    return loading_job(options, lambda made: _report("engines", made)).run()


def limit(name: str) -> int:
    """The present value of a limit, such as "image_pixels"."""
    return read("limit", c_uint64, *text(name))


def set_limit(name: str, value: int) -> None:
    """Moves a limit for the whole process."""
    call("set_limit", *text(name), unsigned(value, name, bits=64))


def version() -> str:
    """That of the library which is running."""
    return str(functions()["version"]().decode())
