"""The declarations of ocelli.h that the binding uses. A test compares them with the header."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

# Each is an enum's members by the end of their names.
LOG_LEVELS = {"error": 1, "warning": 2, "info": 3, "debug": 4}
TASKS = {"download": 1, "prepare": 2}
OUTPUT_STATES = {"partial": 1, "valid": 2, "complete": 3}
FILE_ACCESS = {"none": 0, "within": 1, "any": 2}
ROLES = {"system": 1, "user": 2, "assistant": 3, "tool": 4}
YUV_MATRICES = {"bt601": 1, "bt709": 2}
YUV_RANGES = {"limited": 1, "full": 2}
PIXEL_FORMATS = {
    "rgb": 1,
    "bgr": 2,
    "rgba": 3,
    "bgra": 4,
    "rgbx": 5,
    "bgrx": 6,
    "grey": 7,
    "nv12": 8,
    "yuyv": 9,
    "i420": 10,
    "nv21": 11,
}


class Sized(Structure):
    """A struct that starts with its own size."""

    def __init__(self) -> None:
        super().__init__(sizeof(self))


class EmbeddingsView(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("tokens", c_size_t),
        ("token_ids", POINTER(c_uint32)),
        ("width", c_size_t),
        ("values", POINTER(c_float)),
        ("axes", c_size_t),
        ("positions", POINTER(c_int64)),
    )


class Delta(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("has_ended", c_int),
        ("reasoning", c_void_p),
        ("reasoning_length", c_size_t),
        ("text", c_void_p),
        ("text_length", c_size_t),
        ("first_tool_call", c_size_t),
        ("tool_call_count", c_size_t),
    )


class ToolCall(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("id", c_char_p),
        ("name", c_char_p),
        ("arguments", c_void_p),
        ("arguments_length", c_size_t),
    )


LogCallback = CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t)
ProgressCallback = CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_uint64, c_uint64)

_HANDLE = c_void_p
_MADE = POINTER(c_void_p)
_COUNT = POINTER(c_size_t)
_TEXT = (c_char_p, c_size_t)
_LENT = (POINTER(c_void_p), _COUNT)
_IDS = (POINTER(c_uint32), c_size_t)
_LOGITS = (POINTER(c_float), c_size_t)
_PLANE = (*_TEXT, c_size_t)
_REQUEST = (_HANDLE, _HANDLE, _HANDLE)

# The parameters of the functions that return an error or null, by their names after `ocelli_`.
FALLIBLE: dict[str, tuple[Any, ...]] = {
    "batch_add": (*_REQUEST, _COUNT),
    "batch_keep_prefixes": (_HANDLE, c_size_t),
    "batch_new": (_HANDLE, _MADE),
    "batch_next_piece": (_HANDLE, _COUNT, *_LENT, _MADE),
    "cancel_new": (_MADE,),
    "cancel_trigger": (_HANDLE,),
    "embeddings_read": (_HANDLE, POINTER(EmbeddingsView)),
    "engines": (_HANDLE, _MADE),
    "extraction_json": (_HANDLE, *_LENT),
    "extraction_value": (_HANDLE, *_LENT),
    "generation_json": (_HANDLE, *_LENT),
    "generation_next_delta": (_HANDLE, POINTER(Delta)),
    "generation_tool_call": (_HANDLE, c_size_t, POINTER(ToolCall)),
    "image_from_bytes": (*_TEXT, _MADE),
    "image_from_pixels": (c_uint32, c_uint32, c_uint32, *_PLANE, _MADE),
    "image_from_yuv": (*[c_uint32] * 5, *_PLANE * 3, _MADE),
    "image_open": (*_TEXT, _MADE),
    "image_page": (_HANDLE, c_size_t, _MADE),
    "image_page_count": (_HANDLE, _COUNT),
    "image_size": (_HANDLE, POINTER(c_uint32), POINTER(c_uint32)),
    "inspect": (*_TEXT, _HANDLE, _HANDLE, _MADE),
    "limit": (*_TEXT, POINTER(c_uint64)),
    "messages_add_image": (_HANDLE, _HANDLE),
    "messages_add_json": (_HANDLE, *_TEXT, c_uint32, *_TEXT, _HANDLE),
    "messages_add_text": (_HANDLE, *_TEXT),
    "messages_add_video": (_HANDLE, _HANDLE),
    "messages_begin_turn": (_HANDLE, c_uint32),
    "messages_new": (_MADE,),
    "model_count_tokens": (*_REQUEST, _COUNT),
    "model_embed": (*_REQUEST, _MADE),
    "model_extract": (*_REQUEST, _MADE),
    "model_generate": (*_REQUEST, _MADE),
    "model_info": (_HANDLE, *_LENT),
    "model_load": (*_TEXT, _HANDLE, _MADE),
    "options_new": (_MADE,),
    "options_set_cancel": (_HANDLE, _HANDLE),
    "options_set_json": (_HANDLE, *_TEXT, *_TEXT),
    "options_set_progress_callback": (_HANDLE, ProgressCallback, c_void_p),
    "prepare": (*_TEXT, *_TEXT, _HANDLE),
    "report_json": (_HANDLE, *_LENT),
    "sampler_accept": (_HANDLE, c_uint32),
    "sampler_apply_mask": (_HANDLE, *_LOGITS),
    "sampler_clone": (_HANDLE, _MADE),
    "sampler_forced_tokens": (_HANDLE, *_IDS, _COUNT),
    "sampler_mask": (_HANDLE, *_IDS),
    "sampler_new": (_HANDLE, _HANDLE, *_IDS, _MADE),
    "sampler_reset": (_HANDLE,),
    "sampler_rollback": (_HANDLE, c_size_t),
    "sampler_sample": (_HANDLE, *_LOGITS, POINTER(c_uint32)),
    "sampler_state": (_HANDLE, POINTER(c_uint32)),
    "session_continue": (*_REQUEST, _MADE),
    "session_generate": (*_REQUEST, _MADE),
    "session_new": (_HANDLE, _MADE),
    "set_limit": (*_TEXT, c_uint64),
    "set_log_callback": (c_uint32, LogCallback, c_void_p),
    "video_duration": (_HANDLE, POINTER(c_double)),
    "video_frame_count": (_HANDLE, _COUNT),
    "video_from_bytes": (*_TEXT, _MADE),
    "video_from_frames": (POINTER(_HANDLE), POINTER(c_double), c_size_t, _MADE),
    "video_open": (*_TEXT, _MADE),
    "video_times": (_HANDLE, POINTER(c_void_p)),
    "video_window": (_HANDLE, c_double, c_double, _MADE),
    "video_with_duration": (_HANDLE, c_double, _MADE),
    "vocabulary_from_tokenizer_json": (*_TEXT, *_IDS, _MADE),
    "vocabulary_from_tokens": (c_char_p, _COUNT, c_size_t, *_IDS, _MADE),
    "vocabulary_size": (_HANDLE, _COUNT),
}

_FREED = (
    "batch cancel embeddings error extraction generation image messages model options report "
    "sampler session video vocabulary"
)

# The result and the parameters of each function.
PROTOTYPES: dict[str, tuple[Any, tuple[Any, ...]]] = {
    **{name: (c_void_p, parameters) for name, parameters in FALLIBLE.items()},
    **{f"{kind}_free": (None, (_HANDLE,)) for kind in _FREED.split()},
    "error_code": (c_uint32, (_HANDLE,)),
    "error_message": (c_char_p, (_HANDLE,)),
    "options_names": (c_char_p, ()),
    "version": (c_char_p, ()),
}
