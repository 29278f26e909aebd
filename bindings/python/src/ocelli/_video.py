"""Clips: frames with their times."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Iterable
from ctypes import byref, c_double, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeAlias

from . import _pixels
from ._errors import InvalidArgumentError, InvalidImageError
from ._image import Image, Picture, Readable, content_of
from ._jobs import Job
from ._native import Handle, Resource, call, read, text

ClipFile: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Readable


class Video(Resource):
    """A clip, opened once for any number of requests and threads. Times are in seconds.

    `source` is an animated GIF, WebP or PNG, as a path, bytes or a binary file. With `times` or
    `fps` it is the frames: any pictures, or an array of them. Each is copied as it comes.
    A clip of frames ends at its last time plus the usual gap between them, or else at `duration`.
    """

    # What stands for it inside messages, which reach the library as JSON.
    _content: bytes | list[Image] | None = None
    _path: str | None = None

    def __init__(
        self,
        source: Video | ClipFile | Iterable[Picture],
        *,
        times: Iterable[float] | None = None,
        fps: float | None = None,
        duration: float | None = None,
    ) -> None:
        if times is not None or fps is not None:
            self._take_frames(source, times, fps)
        elif isinstance(source, Video):
            vars(self).update(vars(source), _handle=source._handle.share())
        else:
            self._open(source)
        if duration is not None:
            seconds = _number(duration, "duration")
            self._handle = Handle("video").make("video_with_duration", self._handle, seconds)

    def _take_frames(self, source: Any, times: Iterable[float] | None, fps: float | None) -> None:
        if times is not None and fps is not None:
            raise InvalidArgumentError("times and fps are both given; keep one")
        if fps is not None and not 0 < _number(fps, "fps") < math.inf:
            raise InvalidArgumentError(f"fps is {fps}; it must be above 0")
        if not _are_frames(source):
            raise InvalidArgumentError(
                "times and fps are for a list of frames. A file has its own timing, "
                "and the option video_fps says how many frames a model takes each second"
            )
        frames = [Image(frame) for frame in source]
        if times is None:
            times = (index / _number(fps, "fps") for index in range(len(frames)))
        seconds = [_number(time, "a time") for time in times]
        if len(seconds) != len(frames):
            raise InvalidArgumentError(f"there are {len(frames)} frames, and {len(seconds)} times")
        handles = (c_void_p * len(frames))(*(frame._handle.pointer() for frame in frames))
        self._handle = Handle("video").make(
            "video_from_frames", handles, (c_double * len(frames))(*seconds), len(frames)
        )
        self._content = frames

    def _open(self, source: Any) -> None:
        self._handle = handle = Handle("video")

        def work() -> None:
            content = _file_of(source)
            _make(handle, content)
            if isinstance(content, str):
                self._path = content
                # A pipe gives its bytes only once.
                self._content = Path(content).read_bytes() if os.path.isfile(content) else None
            else:
                self._content = content

        Job(work, handle.close).run()

    @property
    def frame_count(self) -> int:
        """A model takes some of them, by its family's rule."""
        return read("video_frame_count", c_size_t, self._handle)

    @property
    def times(self) -> list[float]:
        start = c_void_p()
        with self._handle.share() as lender:
            call("video_times", lender, byref(start))
            count = read("video_frame_count", c_size_t, lender)
            return ctypes.cast(start, ctypes.POINTER(c_double))[:count]

    @property
    def duration(self) -> float:
        """The time at which it ends."""
        seconds = c_double()
        call("video_duration", self._handle, byref(seconds))
        return seconds.value

    def window(self, start: float, end: float) -> Video | None:
        """The frames from `start` until before `end`, if there are any. They keep their times."""
        start, end, window = _number(start, "start"), _number(end, "end"), Video(self)
        window._handle = Handle("video").make("video_window", self._handle, start, end)
        if isinstance(window._content, list):
            timed = zip(window._content, self.times, strict=True)
            window._content = [frame for frame, time in timed if start <= time < end]
        return window if window._handle.is_open else None

    def close(self) -> None:
        super().close()
        self._content = None


Clip: TypeAlias = Video | ClipFile
Clips: TypeAlias = Clip | Iterable[Clip]


def listed_clips(clips: Any) -> list[Any]:
    """One clip stands for a list of it."""
    if clips is None:
        return []
    is_one = _is_file(clips) or not isinstance(clips, Iterable) or getattr(clips, "ndim", 0) > 1
    return [clips] if is_one else list(clips)


def held_clip(clip: Any) -> Video | str | bytes:
    """The clip as it is now, whatever its owner does next. A path stays a path."""
    return Video(clip) if isinstance(clip, Video) else _file_of(clip)


def opened_clip(clip: Clip) -> Handle:
    """A share for one request, without the copy that a `Video` keeps."""
    if isinstance(clip, Video):
        return clip._handle.share()
    return _make(Handle("video"), _file_of(clip))


def as_members(clip: Clip) -> dict[str, Any]:
    """Those of a part of a message, with the file as bytes, or each frame as an `Image`."""
    video = clip if isinstance(clip, Video) else Video(clip)
    times, content = video.times, video._content
    if content is None:
        raise InvalidArgumentError(
            "a clip from a pipe cannot go with dicts of messages; "
            "give it with a prompt that is a text or a list of parts"
        )
    if isinstance(content, list):
        return {"video": content, "times": times, "duration": video.duration}
    window = {"video_start": times[0], "video_end": math.nextafter(times[-1], math.inf)}
    return {"video": content, **window, "duration": video.duration}


def clip_origin(video: Video) -> dict[str, Any]:
    """The `source` of a row, if it is known."""
    return {"source": video._path.replace(os.sep, "/")} if video._path else {}


def _is_file(source: object) -> bool:
    is_named = isinstance(source, str | os.PathLike)
    return is_named or isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read")


def _are_frames(source: Any) -> bool:
    """An array that is one picture would pass for grey frames, one for each of its rows."""
    shape: Any = getattr(source, "shape", ())
    is_picture = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
    return isinstance(source, Iterable) and not is_picture and not _is_file(source)


def _file_of(source: Any) -> str | bytes:
    """A path, or a file's bytes."""
    content = content_of(source) if _is_file(source) else None
    if content is None or isinstance(content, _pixels.Frame):
        raise InvalidImageError(
            f"a {type(source).__name__} is not a clip; give an animated GIF, WebP or PNG as a "
            "path, bytes or a binary file, or frames as ocelli.Video(frames, fps=..)"
        )
    return content


def _number(value: Any, name: str) -> float:
    if not hasattr(value, "__float__"):
        raise InvalidArgumentError(f"{name} is a {type(value).__name__}; give a number")
    return float(value)


def _make(handle: Handle, content: str | bytes) -> Handle:
    if isinstance(content, str):
        return handle.make("video_open", *text(content))
    return handle.make("video_from_bytes", content, len(content))
