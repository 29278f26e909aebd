"""Holds the ctypes declarations to include/ocelli.h."""

import ctypes
import json
import pickle
import re
from typing import Any

import pytest

import ocelli
from ocelli import _errors, _header, _native
from support import ROOT

HEADER = re.sub(r"//.*|(?s:/\*.*?\*/)|(?m:^#.*)", "", (ROOT / "include" / "ocelli.h").read_text())
STRUCTS = {
    "ocelli_delta": _header.Delta,
    "ocelli_embeddings_view": _header.EmbeddingsView,
    "ocelli_tool_call": _header.ToolCall,
}
CALLBACKS = {
    "ocelli_log_callback": _header.LogCallback,
    "ocelli_progress_callback": _header.ProgressCallback,
}
ENUMS = dict(re.findall(r"^enum (\w+)[^{]*\{([^}]*)\}", HEADER, re.MULTILINE))
VALUES: dict[str, Any] = {
    "void": None,
    "int": ctypes.c_int,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    **dict.fromkeys(ENUMS, ctypes.c_uint32),
    **STRUCTS,
    **CALLBACKS,
}
FUNCTIONS = {
    name: (result, parameters)
    for result, name, parameters in re.findall(
        r"OCELLI_API\s+([^;(]*?)\bocelli_(\w+)\(([^)]*)\);", HEADER
    )
}
# JSON, or a more general function, does what these do.
UNUSED = (
    "batch_next|version_number|options_(clone|set_(int|float|bool|string))|image_from_planes|"
    "messages_(add_tool_call|add_reasoning|begin_tool_result)|"
    "extraction_(field|field_count|find|choice|warning|warning_count|usage|timings)|"
    "generation_(next|text|finish_reason|usage|timings|choice|warning|warning_count|reasoning|"
    "tool_call_count)"
)


def allowed(declaration: str) -> list[Any]:
    """The types of ctypes that may stand for one of C's."""
    base, stars = (
        re.findall(r"\w+", re.sub(r"const|struct", "", declaration))[0],
        declaration.count("*"),
    )
    if stars == 0:
        return [VALUES[base]]
    if stars == 2:
        return [ctypes.POINTER(ctypes.c_void_p)]
    if base in ("char", "uint8_t"):
        return [ctypes.c_char_p, ctypes.c_void_p]
    return [ctypes.POINTER(VALUES[base])] if VALUES.get(base) else [ctypes.c_void_p]


def assert_declared(types: Any, declarations: list[str]) -> None:
    assert len(types) == len(declarations)
    for own, declaration in zip(types, declarations, strict=True):
        assert own in allowed(declaration), declaration


def members(enum: str) -> dict[str, int]:
    found = re.findall(r"OCELLI_[A-Z]+_(\w+) = (\d+)", ENUMS[enum])
    return {name.lower(): int(value) for name, value in found}


@pytest.mark.parametrize("name", _header.PROTOTYPES)
def test_a_prototype_is_the_headers(name: str) -> None:
    (result, parameters), (own_result, own_parameters) = FUNCTIONS[name], _header.PROTOTYPES[name]
    assert_declared([own_result], [result])
    assert_declared(own_parameters, [] if parameters == "void" else parameters.split(","))
    assert (name in _header.FALLIBLE) == ("ocelli_error *" in result)


def test_every_function_is_bound_or_has_an_equal() -> None:
    assert len(FUNCTIONS) == HEADER.count("OCELLI_API")
    assert {name for name in FUNCTIONS if not re.fullmatch(UNUSED, name)} == set(_header.PROTOTYPES)


@pytest.mark.parametrize("name", STRUCTS)
def test_a_struct_is_the_headers(name: str) -> None:
    fields = re.findall(rf"typedef struct {name} \{{([^}}]*);\s*\}}", HEADER)[0].split(";")
    own = STRUCTS[name]._fields_
    assert [field[0] for field in own] == [re.findall(r"\w+", field)[-1] for field in fields]
    assert_declared([field[1] for field in own], fields)


@pytest.mark.parametrize("name", CALLBACKS)
def test_a_callback_is_the_headers(name: str) -> None:
    parameters = re.findall(rf"typedef void \(\*{name}\)\(([^)]*)\)", HEADER)[0]
    own: Any = CALLBACKS[name]
    assert own._restype_ is None
    assert_declared(own._argtypes_, parameters.split(","))


def test_the_enums_are_the_headers() -> None:
    for enum, own in {
        "ocelli_log_level": _header.LOG_LEVELS,
        "ocelli_task": _header.TASKS,
        "ocelli_output_state": _header.OUTPUT_STATES,
        "ocelli_file_access": _header.FILE_ACCESS,
        "ocelli_role": _header.ROLES,
        "ocelli_yuv_matrix": _header.YUV_MATRICES,
        "ocelli_yuv_range": _header.YUV_RANGES,
        "ocelli_pixel_format": _header.PIXEL_FORMATS,
    }.items():
        assert own == members(enum)


def test_each_error_code_has_a_class_that_can_be_pickled() -> None:
    for kind, code in members("ocelli_code").items():
        error = pickle.loads(pickle.dumps(_errors.error_for(code, "why")))
        assert type(error) is getattr(ocelli, kind.title().replace("_", "") + "Error")
        assert (error.code, error.to_dict()) == (code, {"kind": kind, "message": "why"})
    assert type(_errors.error_for(1000, "from a later library")) is ocelli.OcelliError


def test_the_typed_options_are_the_librarys() -> None:
    names = json.loads(_native.functions()["options_names"]())
    assert set(names["generation"]) == ocelli.GenerationOptions.__optional_keys__
    assert set(names["loading"]) == ocelli.LoadOptions.__optional_keys__
