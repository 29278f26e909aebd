"""Copies of a call's arguments, which their owner may change before a job has read them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MappingView, MutableSequence, Set
from typing import Any

from ._errors import InvalidArgumentError
from ._image import held, is_picture, listed
from ._video import Video


def of_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """An iterator becomes a list, which several requests can read."""
    return {name: _bounded(value, name, False) for name, value in options.items()}


def of_prompt(prompt: Any) -> Any:
    is_nested = isinstance(prompt, list | tuple | Mapping)
    return _bounded(prompt, "the prompt", True) if is_nested else prompt


def _bounded(value: Any, what: str, has_pictures: bool) -> Any:
    try:
        return _copied(value, has_pictures)
    except RecursionError:
        raise InvalidArgumentError(f"{what} holds itself, or is nested too deeply") from None


def _copied(value: Any, has_pictures: bool) -> Any:
    if isinstance(value, Mapping):
        return {name: _copied(_split(name, each), has_pictures) for name, each in value.items()}
    if isinstance(value, Video):
        return Video(value)
    if is_picture(value):
        if has_pictures:
            return held(value)
        return value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, MutableSequence | tuple | Set | MappingView | Iterator):
        items: Any = value
        return [_copied(item, has_pictures) for item in items]
    return value


def _split(name: Any, member: Any) -> Any:
    """transformers takes a part's frames as one array."""
    return listed(member) if name == "video" and getattr(member, "ndim", 0) == 4 else member
