"""Calls into the library, and owns the handles that it makes."""

from __future__ import annotations

import ctypes
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from . import _header, _installation
from ._errors import InvalidArgumentError, error_for

if TYPE_CHECKING:
    from typing_extensions import Self


@cache
def functions() -> dict[str, Any]:
    """Loads the library on first use. ctypes releases the GIL during each call."""
    path = _installation.library_path()
    try:
        library = ctypes.CDLL(os.fspath(path))
        found = {name: library[f"ocelli_{name}"] for name in _header.PROTOTYPES}
    except (OSError, AttributeError) as cause:
        raise ImportError(f"ocelli's library at {path} cannot be used: {cause}") from cause
    for name, function in found.items():
        function.restype, function.argtypes = _header.PROTOTYPES[name]
    return found


class _Thread(threading.local):
    is_in_callback = False


_thread = _Thread()
# A callback may not call the library, yet the garbage collector can run inside one.
_postponed_frees: list[tuple[Any, int]] = []


@contextmanager
def inside_callback() -> Iterator[None]:
    _thread.is_in_callback = True
    try:
        yield
    finally:
        _thread.is_in_callback = False


def free_postponed() -> None:
    while _postponed_frees:
        try:
            free, address = _postponed_frees.pop()
        except IndexError:  # Another thread took the last.
            return
        free(address)


class _Pointer(c_void_p):
    """Frees its handle when the last call and the last `Handle` have let go of it."""

    free: Any

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit this module may be half gone, and the library allows live handles.
        if not self.value or is_finalizing():
            return
        if _thread.is_in_callback:
            _postponed_frees.append((self.free, self.value))
        else:
            self.free(self.value)


class Resource:
    """What `close`, the end of a `with` block or the garbage collector frees."""

    _handle: Handle

    def close(self) -> None:
        """Frees it once any calls that are using it have returned. Closing twice does nothing."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"an ocelli.{name} cannot be pickled; make one in each process")


class Handle:
    """A share of one of the library's handles.

    Reference counts keep a free from overlapping a call, so there is no lock that a signal or a
    fork could leave held. It exists before its handle does, so that a caller who has stopped
    waiting can close it, and what is then made is freed at once.
    """

    def __init__(self, kind: str, pointer: _Pointer | None = None) -> None:
        if pointer is None:
            pointer = _Pointer()
            pointer.free = functions()[f"{kind}_free"]
        self._kind = kind
        self._pointer: _Pointer | None = pointer

    def make(self, name: str, *arguments: Any) -> Self:
        """Takes the handle that a function writes to its last parameter."""
        call(name, *arguments, self)
        return self

    def pointer(self) -> _Pointer:
        pointer = self._pointer
        if pointer is None:
            raise InvalidArgumentError(f"the {self._kind} is closed")
        return pointer

    def share(self) -> Handle:
        """Keeps the handle, and what it lends, alive over several calls."""
        return Handle(self._kind, self.pointer())

    @property
    def is_open(self) -> bool:
        return bool(self._pointer)

    def close(self) -> None:
        self._pointer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def call(name: str, *arguments: Any) -> None:
    """Calls `ocelli_<name>`, and raises its error."""
    library = functions()
    held: list[Any] = []
    try:
        held.extend(each.pointer() if isinstance(each, Handle) else each for each in arguments)
        error = library[name](*held)
    finally:
        # A traceback keeps this frame, and must not keep the handles.
        held.clear()
    if error:
        code, message = library["error_code"](error), library["error_message"](error)
        library["error_free"](error)
        raise error_for(code, message.decode())


def read(name: str, kind: Any, *arguments: Any) -> int:
    """The integer that a function writes to its last parameter."""
    output = kind()
    call(name, *arguments, byref(output))
    return int(output.value)


def read_text(name: str, handle: Handle) -> str:
    start, length = c_void_p(), c_size_t()
    with handle.share() as lender:
        call(name, lender, byref(start), byref(length))
        return copied(start.value, length.value)


def copied(start: int | None, length: int) -> str:
    return ctypes.string_at(start, length).decode() if start else ""


def text(value: str | os.PathLike[str]) -> tuple[bytes, int]:
    """The pointer and the length. The library refuses a lone surrogate, and says where it is."""
    if not isinstance(value, str | os.PathLike):
        raise InvalidArgumentError(f"expected a str, and got {type(value).__name__}")
    data = os.fspath(value).encode(errors="surrogatepass")
    return data, len(data)


def unsigned(value: int, name: str, bits: int = 32) -> int:
    """ctypes would wrap a number that does not fit."""
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise InvalidArgumentError(f"{name} is {number}; it must be from 0 to {(1 << bits) - 1}")
    return number


def member(enum: dict[str, int], value: str, name: str) -> int:
    if value not in enum:
        raise InvalidArgumentError(f"{name} is {value!r}; it must be one of {', '.join(enum)}")
    return enum[value]
