"""Pictures, and the pages of documents."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from ctypes import byref, c_size_t, c_uint32
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from . import _pixels
from ._errors import InvalidArgumentError, InvalidImageError
from ._header import PIXEL_FORMATS, YUV_MATRICES, YUV_RANGES
from ._jobs import Job
from ._native import Handle, Resource, call, member, read, text, unsigned
from ._pixels import Frame

PackedFormat = Literal["grey", "rgb", "bgr", "rgba", "bgra", "rgbx", "bgrx"]
YuvFormat = Literal["nv12", "nv21", "i420", "yuyv"]


class Readable(Protocol):
    def read(self) -> bytes: ...


class _HasPixels(Protocol):
    """Pillow's images and NumPy's arrays."""

    @property
    def __array_interface__(self) -> Any: ...


class Image(Resource):
    """A picture or a document, opened once for any number of requests and threads.

    `source` is a path, a file's bytes, a binary file, a Pillow image, or a NumPy array of uint8 in
    grey, RGB or RGBA. It is copied now; damage past its header is reported by a request.
    """

    # What stands for it inside messages, which reach the library as JSON.
    _content: bytes | Frame | None = None
    _path: str | None = None
    _page_number: int | None = None

    def __init__(self, source: Picture) -> None:
        if isinstance(source, Image):
            vars(self).update(vars(source), _handle=source._handle.share())
            return
        self._handle = handle = Handle("image")

        def work() -> None:
            content = content_of(source)
            _make(handle, content)
            if isinstance(content, str):
                self._path = content
                # A pipe gives its bytes only once.
                self._content = Path(content).read_bytes() if os.path.isfile(content) else None
            else:
                self._content = content

        Job(work, handle.close).run()

    @classmethod
    def _around(cls, handle: Handle, content: bytes | Frame | None) -> Image:
        image = cls.__new__(cls)
        image._handle, image._content = handle, content
        return image

    @classmethod
    def from_pixels(
        cls, pixels: Any, format: PackedFormat, width: int, height: int, stride: int | None = None
    ) -> Image:
        """From any buffer of 8-bit channels, such as OpenCV's "bgr". `stride` is a row's bytes."""
        size = member({name: it[0] for name, it in _pixels.PACKED.items()}, format, "format")
        view = _pixels.byte_view(pixels)
        _pixels.check_shape(view, format, width, height, is_padded=stride is not None)
        frame = Frame(format, width, height, *_pixels.rows(view, stride, size * width))
        return cls._around(_make(Handle("image"), frame), frame)

    @classmethod
    def from_yuv(
        cls,
        planes: Sequence[tuple[Any, int]],
        format: YuvFormat,
        width: int,
        height: int,
        *,
        matrix: Literal["bt601", "bt709"] = "bt601",
        range: Literal["limited", "full"] = "limited",
    ) -> Image:
        """From a camera's frame: each plane's buffer and stride, or one buffer that has all."""
        if not 1 <= len(planes) <= 3:
            raise InvalidArgumentError(f"a frame has one to three planes, not {len(planes)}")
        arguments: list[Any] = [
            member(PIXEL_FORMATS, format, "format"),
            member(YUV_MATRICES, matrix, "matrix"),
            member(YUV_RANGES, range, "range"),
            unsigned(width, "width"),
            unsigned(height, "height"),
        ]
        for plane, stride in planes:
            pixels, stride = _pixels.rows(_pixels.byte_view(plane), stride, width)
            arguments += [pixels, len(pixels), unsigned(stride, "stride")]
        arguments += [None, 0, 0] * (3 - len(planes))
        return cls._around(Handle("image").make("image_from_yuv", *arguments), None)

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height when upright. Of several pages, it is the first one's."""
        width, height = c_uint32(), c_uint32()
        call("image_size", self._handle, byref(width), byref(height))
        return width.value, height.value

    @property
    def page_count(self) -> int:
        return read("image_page_count", c_size_t, self._handle)

    def page(self, index: int) -> Image:
        """The page at `index`, counted from 0. It shares the bytes, and may outlive this."""
        handle = Handle("image").make("image_page", self._handle, unsigned(index, "index"))
        page = self._around(handle, self._content)
        page._path, page._page_number = self._path, self._page_number or index + 1
        return page

    @property
    def pages(self) -> list[Image]:
        return [self.page(index) for index in range(self.page_count)]

    def close(self) -> None:
        super().close()
        self._content = None


# A picture that cannot be taken for words.
PictureObject: TypeAlias = (
    Image | os.PathLike[str] | bytes | bytearray | memoryview | Readable | _HasPixels
)
Picture: TypeAlias = PictureObject | str
Pictures: TypeAlias = Picture | Iterable[Picture]


def is_picture(thing: object) -> bool:
    """Whether it is a `PictureObject`."""
    return (
        isinstance(thing, Image | Frame | os.PathLike | bytes | bytearray | memoryview)
        or _pixels.is_pillows(thing)
        or hasattr(thing, "read")
        or (hasattr(thing, "__array__") and getattr(thing, "ndim", 0) > 0)
    )


def listed(pictures: Any) -> list[Any]:
    """One picture stands for a list of it. An array of frames or of objects is such a list."""
    if pictures is None:
        return []
    is_stack = getattr(pictures, "ndim", 0) == 4 or str(getattr(pictures, "dtype", "")) == "object"
    is_one = isinstance(pictures, str) or is_picture(pictures) or not isinstance(pictures, Iterable)
    return [pictures] if is_one and not is_stack else list(pictures)


def held(picture: Any) -> Any:
    """The picture as it is now, whatever its owner does next. A path stays a path."""
    if isinstance(picture, Image):
        return Image(picture)
    return picture if isinstance(picture, str | os.PathLike) else content_of(picture)


def opened(picture: Picture) -> Handle:
    """A share for one request, without the copy that an `Image` keeps."""
    if isinstance(picture, Image):
        return picture._handle.share()
    return _make(Handle("image"), content_of(picture))


def as_file(picture: Picture) -> tuple[bytes, int | None]:
    """The bytes of a file that shows the picture, and which of its pages is meant, from 1."""
    if isinstance(picture, Image):
        picture._handle.pointer()
        content, page = picture._content, picture._page_number
    else:
        given, page = content_of(picture), None
        if isinstance(given, str):
            # The library says what is wrong with a file, and whether it is too large to read.
            _make(Handle("image"), given).close()
        content = Path(given).read_bytes() if isinstance(given, str) else given
    if content is None:
        raise InvalidArgumentError(
            "a YUV frame, or a picture from a pipe, cannot go with dicts of messages; "
            "give it with a prompt that is a text or a list of parts"
        )
    return content.as_file() if isinstance(content, Frame) else content, page


def origin(picture: object) -> dict[str, Any]:
    """The `source` and `page` of a row, as far as they are known."""
    path = picture._path if isinstance(picture, Image) else picture
    page = picture._page_number if isinstance(picture, Image) else None
    source = os.fspath(path).replace(os.sep, "/") if isinstance(path, str | os.PathLike) else None
    return {name: value for name, value in (("source", source), ("page", page)) if value}


def content_of(source: Any) -> str | bytes | Frame:
    """A path, a file's bytes, or pixels."""
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, Frame):
        return source
    if _pixels.is_pillows(source):
        return _pixels.from_pillow(source)
    if hasattr(source, "read"):
        if not isinstance(getattr(source, "encoding", None), str):
            content = source.read()
            if isinstance(content, bytes):
                return content
        raise InvalidImageError('the file gives text; open it with the mode "rb"')
    if hasattr(source, "__array__") or hasattr(source, "__array_interface__"):
        return _pixels.from_array(source)
    raise InvalidImageError(
        f"a {type(source).__name__} is not a picture; "
        "give a path, bytes, a binary file, a Pillow image or a NumPy array"
    )


def _make(handle: Handle, content: str | bytes | Frame) -> Handle:
    if isinstance(content, str):
        return handle.make("image_open", *text(content))
    if isinstance(content, bytes):
        return handle.make("image_from_bytes", content, len(content))
    shape = unsigned(content.width, "width"), unsigned(content.height, "height")
    plane = content.pixels, len(content.pixels), unsigned(content.stride, "stride")
    return handle.make("image_from_pixels", PIXEL_FORMATS[content.format], *shape, *plane)
