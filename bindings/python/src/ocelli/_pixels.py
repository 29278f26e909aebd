"""Gets the pixels out of Pillow's images and NumPy's arrays, without importing either first."""

from __future__ import annotations

import io
import math
import sys
import threading
from dataclasses import dataclass
from typing import Any

from ._errors import InvalidImageError

# For each packed format: its bytes a pixel, and the places of the channels that a PAM file keeps.
PACKED = {
    "grey": (1, (0,)),
    "rgb": (3, (0, 1, 2)),
    "bgr": (3, (2, 1, 0)),
    "rgba": (4, (0, 1, 2, 3)),
    "bgra": (4, (2, 1, 0, 3)),
    "rgbx": (4, (0, 1, 2)),
    "bgrx": (4, (2, 1, 0)),
}
_BY_CHANNELS = {1: "grey", 3: "rgb", 4: "rgba"}
_TUPLE_TYPES = {1: "GRAYSCALE", 3: "RGB", 4: "RGB_ALPHA"}
# By the id of a Pillow image that may be reading its file now.
_loading: dict[int, threading.Lock] = {}


@dataclass(frozen=True)
class Frame:
    format: str
    width: int
    height: int
    pixels: bytes
    stride: int

    def as_file(self) -> bytes:
        """A PAM file, which is only a header before the pixels."""
        size, places = PACKED[self.format]
        starts = range(0, self.stride * self.height, self.stride)
        rows = b"".join(self.pixels[start : start + size * self.width] for start in starts)
        depth = len(places)
        body = bytearray(self.width * self.height * depth)
        for channel, place in enumerate(places):
            body[channel::depth] = rows[place::size]
        header = (
            f"P7\nWIDTH {self.width}\nHEIGHT {self.height}\nDEPTH {depth}\nMAXVAL 255\n"
            f"TUPLTYPE {_TUPLE_TYPES[depth]}\nENDHDR\n"
        )
        return header.encode() + body


def is_pillows(thing: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(thing, module.Image)


def byte_view(buffer: Any) -> memoryview:
    try:
        view = memoryview(buffer)
    except (TypeError, ValueError) as cause:
        raise InvalidImageError(f"the pixels are not a buffer: {cause}") from None
    if view.format.lstrip("@=<>!") not in ("B", "c"):
        kind = getattr(buffer, "dtype", f"items of the format {view.format!r}")
        raise InvalidImageError(f"the pixels hold {kind}, not uint8")
    return view


def check_shape(view: memoryview, format: str, width: int, height: int, is_padded: bool) -> None:
    """A buffer that has rows must agree with what is said of it."""
    shape, size = view.shape or (), PACKED[format][0]
    if len(shape) == 1:
        return
    if len(shape) == 2 or shape[2:] == (size,):
        spare = shape[0] - height, math.prod(shape[1:]) - width * size
        if spare == (0, 0) or (is_padded and min(spare) >= 0):
            return
    raise InvalidImageError(
        f"the pixels have the shape {shape}, but {format} with a width of {width} "
        f"and a height of {height} has {(height, width, size)}"
    )


def rows(view: memoryview, stride: int | None, default: int) -> tuple[bytes, int]:
    """A copy and its stride. That of a crop has no gaps between its rows."""
    if not view.shape or not view.strides or view.ndim == 1:
        return view.tobytes(), default if stride is None else stride
    packed = math.prod(view.shape[1:])
    if stride not in (None, packed, view.strides[0]):
        raise InvalidImageError(f"stride is {stride}, but that of the pixels is {view.strides[0]}")
    return view.tobytes(), packed


def from_array(source: Any) -> Frame:
    import numpy

    array = numpy.asarray(source)
    if array.dtype != numpy.uint8:
        remedy = "scale it to 0..255 and use .astype(numpy.uint8)"
        raise InvalidImageError(f"the array holds {array.dtype}, not uint8; {remedy}")
    channels = 1 if array.ndim == 2 else array.shape[2] if array.ndim == 3 else None
    if channels not in _BY_CHANNELS:
        if array.ndim == 3 and array.shape[0] in _BY_CHANNELS:
            remedy = "its channels seem to come first, so use .transpose(1, 2, 0)"
        else:
            remedy = "give (height, width), or (height, width, channels) with 1, 3 or 4 channels"
        raise InvalidImageError(f"the array has the shape {array.shape}; {remedy}")
    assert channels is not None
    height, width = array.shape[:2]
    return Frame(_BY_CHANNELS[channels], width, height, array.tobytes(), width * channels)


def from_pillow(source: Any) -> Frame | bytes:
    """Upright. Deep samples become a file, for the library to scale as it does any other."""
    try:
        image = _upright(source)
        if image.mode == "F":
            return _saved(image, "TIFF")
        if image.mode.startswith("I"):
            image = _narrowed(image, source.format)
        if image.mode == "I;16":
            return _saved(image, "PNG", compress_level=0)
        if image.mode == "La":
            image = image.convert("LA")
        has_alpha = (
            image.mode in ("LA", "PA", "RGBA", "RGBa")
            or "transparency" in image.info
            or (image.mode == "P" and image.palette.mode == "RGBA")
        )
        image = image.convert("RGBA" if has_alpha else "L" if image.mode == "L" else "RGB")
    except InvalidImageError:
        raise
    except (OSError, ValueError) as cause:
        raise InvalidImageError(f"Pillow cannot give the picture's pixels: {cause}") from cause
    channels = len(image.mode)
    stride = image.width * channels
    return Frame(_BY_CHANNELS[channels], image.width, image.height, image.tobytes(), stride)


def _upright(source: Any) -> Any:
    """A copy. Pillow reads the file at an image's first use, which only one thread may do."""
    from PIL import ImageOps

    with _loading.setdefault(id(source), threading.Lock()):
        try:
            return ImageOps.exif_transpose(source)
        finally:
            _loading.pop(id(source), None)


def _narrowed(image: Any, file_format: str | None) -> Any:
    """An image of integers as one of 8 or 16 bits."""
    from PIL import Image

    if image.mode == "I;16":
        return image
    if image.mode != "I":
        order = {"I;16B": "big", "I;16L": "little"}.get(image.mode, sys.byteorder)
        layout = "I;16B" if order == "big" else "I;16"
        return Image.frombytes("I;16", image.size, image.tobytes(), "raw", layout)
    low, high = image.getextrema()
    if low < 0 or high > 0xFFFF:
        raise InvalidImageError(
            f"the picture's samples run from {low} to {high}; scale them to 8 or 16 bits"
        )
    # Pillow widens these files' 16 bits to 32.
    is_deep = high > 0xFF or file_format in ("PNG", "PPM")
    return image.convert("I;16" if is_deep else "L")


def _saved(image: Any, file_format: str, **settings: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **settings)
    return file.getvalue()
