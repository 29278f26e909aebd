"""Hands prompts and conversations to the library."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _json
from ._errors import InvalidArgumentError
from ._header import FILE_ACCESS, ROLES
from ._image import PictureObject, as_file, is_picture, opened
from ._native import Handle, call, text
from ._results import Answer, Beam
from ._video import Clip, Video, as_members, opened_clip

Message: TypeAlias = Mapping[str, Any] | Answer[Any] | Beam[Any]
# One user's turn as a text or as parts; a conversation; or a whole request with "messages".
Prompt: TypeAlias = (
    str | Sequence[str | PictureObject | Video] | Sequence[Message] | Mapping[str, Any]
)
Files: TypeAlias = bool | str | os.PathLike[str]

_CLIP_TYPES = ("video", "video_url", "input_video")


def is_conversation(prompt: object) -> bool:
    if isinstance(prompt, list | tuple):
        return any(isinstance(each, Mapping | Answer | Beam) for each in prompt)
    return isinstance(prompt, Mapping)


def build(
    prompt: Any,
    images: list[Any],
    videos: list[Any],
    system: str | None,
    files: Files,
    options: Handle,
) -> Handle:
    """The fields of a whole request are set in `options`."""
    messages = Handle("messages").make("messages_new")
    if system is not None:
        call("messages_begin_turn", messages, ROLES["system"])
        call("messages_add_text", messages, *text(system))
    if is_conversation(prompt):
        request = _json.dumps(_request(prompt, images, videos), "the messages")
        access = "any" if files is True else "none" if files is False else "within"
        folder = text("" if isinstance(files, bool) else files)
        call("messages_add_json", messages, *text(request), FILE_ACCESS[access], *folder, options)
        return messages
    if not isinstance(prompt, str | list | tuple):
        raise InvalidArgumentError(
            f"the prompt is a {type(prompt).__name__}; give a text, or a list of messages or parts"
        )
    call("messages_begin_turn", messages, ROLES["user"])
    for picture in images:
        call("messages_add_image", messages, opened(picture))
    for clip in videos:
        call("messages_add_video", messages, opened_clip(clip))
    for part in [prompt] if isinstance(prompt, str) else prompt:
        if isinstance(part, str):
            call("messages_add_text", messages, *text(part))
        elif isinstance(part, Video):
            call("messages_add_video", messages, opened_clip(part))
        else:
            call("messages_add_image", messages, opened(part))
    return messages


def _request(prompt: Any, images: list[Any], videos: list[Any]) -> dict[str, Any]:
    if not isinstance(prompt, Mapping):
        prompt = {"messages": prompt}
    elif "role" in prompt:
        prompt = {"messages": [prompt]}
    request: dict[str, Any] = _with_uris(prompt, "", None)
    pictures = [_uri(picture, None) for picture in images]
    for name, sources in {"images": pictures, "videos": [_clip(clip) for clip in videos]}.items():
        if sources:
            if request.get(name):
                raise InvalidArgumentError(f"{name} are given twice: in the request, and beside it")
            request[name] = sources
    return request


def _with_uris(value: Any, name: str, part: dict[str, Any] | None) -> Any:
    """Puts a data: URI in the place of each picture, and leaves all else for the library to read.

    `name` is the member that holds the value, and `part` takes the number of a picture's page.
    """
    if isinstance(value, Answer | Beam):
        return value.to_message()
    if isinstance(value, list | tuple):
        # A list among the clips is one of frames.
        of_list = "" if name == "videos" else name
        return [
            _with_uris(item, of_list if isinstance(item, list | tuple) else name, part)
            for item in value
        ]
    if isinstance(value, Mapping):
        members: dict[str, Any] = {}
        if name == "content":
            part = members
        for key, each in value.items():
            # Oumi's parts have their picture as "content".
            is_source = key == "content" and part is not None and is_picture(each)
            inner = "" if is_source else key
            if isinstance(each, os.PathLike) and _is_clips_source(name, value, key):
                inner = "videos"
            members[key] = _with_uris(each, inner, part)
        return members
    if isinstance(value, os.PathLike) and name == "videos":
        return _clip(value)["video"]
    if isinstance(value, Video):
        clip = _clip(value)
        return {"type": "video_url", "video_url": clip} if name == "content" else clip
    if not is_picture(value):
        return value
    if name != "content":
        return _uri(value, part)
    part = {"type": "image"}
    part["image"] = _uri(value, part)
    return part


def _is_clips_source(name: str, members: Mapping[str, Any], key: str) -> bool:
    is_around_one = name in ("videos", "video_url", "input_video")
    return is_around_one or key in _CLIP_TYPES or members.get("type") in _CLIP_TYPES


def _uri(picture: Any, part: dict[str, Any] | None) -> str:
    file, page = as_file(picture)
    if page is not None:
        if part is None:
            raise InvalidArgumentError(
                "a single page cannot go in the images of a conversation; "
                "put it in a message's content"
            )
        part["page"] = page
    return _encoded(file)


def _clip(clip: Clip) -> dict[str, Any]:
    members = as_members(clip)
    source = members["video"]
    if isinstance(source, bytes):
        return members | {"video": _encoded(source)}
    return members | {"video": _with_uris(source, "content", None)}


def _encoded(file: bytes) -> str:
    return "data:application/octet-stream;base64," + base64.b64encode(file).decode()
