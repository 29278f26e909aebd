"""The classes for `map_batches`, called as Ray calls them, and held to the plain `Model`."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ocelli
from ocelli.ray import Extract, Generate
from ocelli.ray._value_type import ValueType
from support import FIXTURES, ROOT, TEXT_MODEL

MODEL = FIXTURES / "smolvlm"
PICTURE, OTHER = str(FIXTURES / "pdfs" / "paper.png"), str(FIXTURES / "pdfs" / "fax.png")
PAGES, DAMAGED = str(FIXTURES / "formats" / "pages.tiff"), str(MODEL / "config.json")
QUICK: dict[str, Any] = {"threads": 1, "max_image_tokens": 16}


@dataclass
class Receipt:
    kind: Literal["invoice", "receipt"]
    paid: bool


def column(*values: Any) -> Any:
    """As Ray has all but numbers."""
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


def kinds(rows: pa.Table) -> list[str | None]:
    return [error and error["kind"] for error in rows["error"].to_pylist()]


def assert_is(row: dict[str, Any], extraction: ocelli.Extraction[Receipt]) -> None:
    assert row["value"] == json.loads(row["value_json"]) == asdict(extraction.value)
    fields = {
        field["path"]: ocelli.Field(
            field["confidence"],
            field["printed"],
            {each["choice"]: each["probability"] for each in field["probabilities"]},
        )
        for field in row["fields"]
    }
    assert fields == extraction.fields
    assert row["warnings"] == [asdict(warning) for warning in extraction.warnings]
    assert row["error"] is None


@pytest.fixture(scope="module")
def plain() -> ocelli.Model:
    return ocelli.Model(MODEL, threads=1)


@pytest.fixture(scope="module")
def by_path() -> Extract:
    return Extract(MODEL, Receipt, path_column="source", **QUICK)


def extracted(model: ocelli.Model, document: Any, **options: Any) -> ocelli.Extraction[Receipt]:
    return model.extract(Receipt, document, max_image_tokens=16, **options)


def test_rows_keep_their_columns_and_failures_stay_in_theirs(
    by_path: Extract, plain: ocelli.Model
) -> None:
    sources = [PICTURE, DAMAGED, None, "missing.png", PAGES]
    rows = by_path({"id": np.arange(5), "source": column(*sources)})
    assert rows.column_names == [
        "id",
        "source",
        "value",
        "value_json",
        "fields",
        "warnings",
        "error",
    ]
    assert rows.select(["id", "source"]).to_pydict() == {"id": [0, 1, 2, 3, 4], "source": sources}
    assert kinds(rows) == [None, "invalid_image", "invalid_image", "invalid_image", None]
    first, _, _, missing, last = rows.to_pylist()
    assert_is(first, extracted(plain, PICTURE))
    assert_is(last, extracted(plain, PAGES))
    assert first["fields"] != last["fields"]
    assert "missing.png" in missing["error"]["message"] and missing["value"] is None


def test_each_page_gets_a_row(plain: ocelli.Model) -> None:
    extract = Extract(MODEL, Receipt, path_column="source", each_page=True, prompt="Look.", **QUICK)
    pages = ocelli.Image(PAGES).pages
    assert len(pages) > 1
    batch = {"source": np.array([DAMAGED, PAGES]), "id": np.array([7, 8])}
    damaged, *rows = extract(batch).to_pylist()
    assert (damaged["id"], damaged["page"], damaged["error"]["kind"]) == (7, None, "invalid_image")
    for number, (row, page) in enumerate(zip(rows, pages, strict=True), 1):
        assert (row["id"], row["source"], row["page"]) == (8, PAGES, number)
        assert_is(row, extracted(plain, page, prompt="Look."))


def test_bytes_and_arrays_are_read_and_left_out(plain: ocelli.Model) -> None:
    extract = Extract(MODEL, Receipt, content_column="content", **QUICK)
    file = Path(PICTURE).read_bytes()
    frames = np.random.default_rng(0).integers(0, 256, (2, 20, 30, 3), np.uint8)
    for batch, documents in [
        ({"content": column(file, frames[0, :9, :, 0])}, [file, frames[0, :9, :, 0]]),
        ({"content": frames}, list(frames)),
        (pa.table({"content": [file]}), [file]),
        (pa.table({"content": pa.FixedShapeTensorArray.from_numpy_ndarray(frames)}), list(frames)),
    ]:
        rows = extract(batch)
        assert "content" not in rows.column_names
        for row, document in zip(rows.to_pylist(), documents, strict=True):
            assert_is(row, extracted(plain, document))


def test_content_is_kept_if_asked_in_one_type_for_all_shapes() -> None:
    extract = Extract(MODEL, Receipt, content_column="image", keep_content=True, **QUICK)
    frames = np.full((2, 4, 5, 3), 9, np.uint8)
    even, ragged = extract({"image": frames}), extract({"image": column(None, frames[0, :2])})
    assert even["image"].to_pylist() == frames.tolist()
    assert ragged["image"].to_pylist() == [None, frames[0, :2].tolist()]
    assert even.schema == ragged.schema


@pytest.mark.parametrize("each_page", [False, True])
@pytest.mark.parametrize("generates", [False, True])
def test_every_block_has_one_schema(tmp_path: Path, generates: bool, each_page: bool) -> None:
    options: dict[str, Any] = {"path_column": "source", "each_page": each_page, **QUICK}
    worker = (
        Generate(MODEL, "What?", max_new_tokens=2, **options)
        if generates
        else Extract(MODEL, Receipt, **options)
    )
    table = pa.table({"source": [None, DAMAGED, PICTURE], "note": [None, None, 5]})
    blocks = [
        worker(table.slice(start, length)) for start, length in [(0, 1), (1, 1), (2, 1), (0, 0)]
    ]
    for index, block in enumerate(blocks):
        assert block.schema == blocks[0].schema
        pq.write_table(block, tmp_path / f"{index}.parquet")
    whole = pq.read_table(tmp_path)
    assert kinds(whole) == ["invalid_image", "invalid_image", None]
    assert whole.select(["source", "note"]) == table


def test_generation_keeps_the_order_of_more_rows_than_run_at_once(
    plain: ocelli.Model, monkeypatch: pytest.MonkeyPatch
) -> None:
    options: dict[str, Any] = {"max_new_tokens": 6, "max_image_tokens": 16, "regex": "[a-z]{1,6}"}
    generate = Generate(MODEL, prompt_column="ask", path_column="source", threads=1, **options)
    prompts: list[Any] = [f"{number}?" * (20 - number) for number in range(20)]
    sources = [PICTURE, OTHER] * 10
    prompts[3], prompts[4], sources[5] = None, "long " * 3000, DAMAGED
    together = []
    add = ocelli.Batch.add

    def counting(batch: ocelli.Batch, *arguments: Any, **named: Any) -> int:
        together.append(len(batch._pending) + 1)
        return add(batch, *arguments, **named)

    monkeypatch.setattr(ocelli.Batch, "add", counting)
    rows = generate({"ask": column(*prompts), "source": column(*sources)})
    assert max(together) == 16
    failures = ["invalid_argument", "context_overflow", "invalid_image"]
    assert kinds(rows) == [None] * 3 + failures + [None] * 14
    for row in (row for row in rows.to_pylist() if not row["error"]):
        alone = plain.generate(row["ask"], row["source"], **options)
        assert (row["text"], row["finish_reason"]) == (alone.text, alone.finish_reason)
        assert json.loads(row["answer_json"])["usage"]["prompt_tokens"] == alone.usage.prompt_tokens


def test_generation_needs_no_picture_and_takes_a_schema() -> None:
    generate = Generate(TEXT_MODEL, prompt_column="text", prefix="own_", schema=Receipt, threads=1)
    (row,) = generate({"text": np.array(["Well?"])}).to_pylist()
    assert row["text"] == "Well?"
    assert row["own_text"] == ocelli.Model(TEXT_MODEL).generate("Well?", schema=Receipt).text


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"model": FIXTURES / "missing"}, ocelli.ModelNotFoundError, "missing"),
        ({"model": TEXT_MODEL}, ocelli.OcelliError, "picture|image"),
        ({"schema": {"type": "strng"}}, ocelli.InvalidConstraintError, "strng"),
        ({"schema": "{"}, ocelli.OcelliError, "JSON"),
        ({"max_new_tokns": 3}, ocelli.InvalidArgumentError, "max_new_tokns"),
        ({"max_slice_nums": 2}, ocelli.InvalidArgumentError, "max_slice_nums"),
        ({"prompt": "long " * 3000}, ocelli.ContextOverflowError, "context"),
        ({"path_column": None}, ocelli.InvalidArgumentError, "path_column"),
        ({"content_column": "bytes"}, ocelli.InvalidArgumentError, "keep one"),
    ],
)
@pytest.mark.parametrize("worker", [Extract, Generate])
def test_a_fault_of_the_job_stops_it_before_any_row(
    worker: Any, changes: dict[str, Any], error: type[Exception], words: str
) -> None:
    good = {"model": MODEL, "schema": Receipt, "prompt": "Look.", "path_column": "source"}
    with pytest.raises(error, match=words):
        worker(**good | changes, threads=1)


def test_an_option_that_only_extraction_refuses_stops_the_job() -> None:
    with pytest.raises(ocelli.InvalidArgumentError, match="num_beams does not apply"):
        Extract(MODEL, Receipt, path_column="source", num_beams=2, threads=1)


@pytest.mark.parametrize(
    ("role", "batch", "words"),
    [
        ("path_column", {"path": column(PICTURE)}, "no column 'it'"),
        ("path_column", {"it": column(PICTURE), "error": column("")}, "prefix"),
        ("path_column", {"it": column(b"bytes")}, "not paths"),
        ("path_column", [PICTURE], "batch_format"),
        ("content_column", {"it": column(PICTURE)}, "not bytes"),
        ("content_column", {"it": np.arange(2)}, "not bytes"),
        (
            "path_column",
            {"it": column(PICTURE, PICTURE), "odd": column("a", 1)},
            "'odd' has no one",
        ),
    ],
)
def test_a_fault_of_the_columns_stops_the_job(role: str, batch: Any, words: str) -> None:
    with pytest.raises(ocelli.InvalidArgumentError, match=words):
        Extract(MODEL, Receipt, **{role: "it", **QUICK})(batch)


def test_a_long_run_of_failures_stops_the_job() -> None:
    extract = Extract(MODEL, Receipt, path_column="source", max_consecutive_failures=2, **QUICK)
    assert len(extract({"source": column("a.png", "b.png", PICTURE, "c.png", "d.png")})) == 5
    with pytest.raises(ocelli.InvalidImageError, match=r"3 documents failed.*e\.png"):
        extract({"source": column("e.png")})


def test_damaged_files_neither_add_to_a_run_of_failures_nor_end_it() -> None:
    options: dict[str, Any] = {"max_consecutive_failures": 1, **QUICK}
    by_bytes = Extract(MODEL, Receipt, content_column="it", **options)
    assert kinds(by_bytes({"it": column(b"a", b"b", b"")})) == ["invalid_image"] * 3
    extract = Extract(MODEL, Receipt, path_column="it", **options)
    assert kinds(extract({"it": column("a.png", DAMAGED, DAMAGED)})) == ["invalid_image"] * 3
    with pytest.raises(ocelli.InvalidImageError, match=r"2 documents failed.*b\.png"):
        extract({"it": column("b.png")})


def test_a_document_fails_once_whatever_its_pages() -> None:
    options: dict[str, Any] = {"max_consecutive_failures": 1, "timeout_ms": 0, **QUICK}
    extract = Extract(MODEL, Receipt, path_column="it", each_page=True, **options)
    failures = kinds(extract({"it": column(PAGES)}))
    assert len(failures) > 1 and set(failures) == {"deadline_exceeded"}
    with pytest.raises(ocelli.DeadlineExceededError, match="2 documents failed"):
        extract({"it": column(PAGES)})


def test_a_schema_too_long_for_the_context_stops_the_job() -> None:
    schema = object_of(a={"type": "boolean"}, b={"type": "string", "description": "long " * 3000})
    with pytest.raises(ocelli.ContextOverflowError):
        Extract(MODEL, schema | {"required": ["a", "b"]}, path_column="source", **QUICK)


def test_an_odd_cell_fails_only_its_row(by_path: Extract) -> None:
    rows = by_path({"source": column(np.nan, 5, Path(PICTURE))})
    assert kinds(rows) == ["invalid_image", "invalid_image", None]
    assert rows["source"].to_pylist() == [None, None, PICTURE]
    assert kinds(by_path({"source": np.array([np.nan])})) == ["invalid_image"]

    options: dict[str, Any] = {"keep_content": True, "max_consecutive_failures": 2, **QUICK}
    extract = Extract(MODEL, Receipt, content_column="it", **options)
    deep = np.full((8, 8), 999, np.uint16)
    rows = extract({"it": column(deep, np.zeros((8, 8), np.uint8))})
    assert kinds(rows) == ["invalid_image", None]
    assert "uint16" in rows["error"][0]["message"].as_py()
    assert kinds(extract({"it": deep[None]})) == ["invalid_image"]
    with pytest.raises(ocelli.InvalidImageError, match=r"3 documents failed.*float64"):
        extract({"it": np.zeros((2, 4, 4, 3))})


def test_a_second_stage_reads_the_kept_pictures(plain: ocelli.Model) -> None:
    extract = Extract(MODEL, Receipt, content_column="it", keep_content=True, **QUICK)
    colour = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    pictures = [colour, colour[:9, :, 0]]
    kept = extract({"it": column(*pictures)}).select(["it"])
    for batch in (kept, {"it": kept["it"].to_numpy()}):
        rows = extract(batch)
        assert rows.select(["it"]) == kept
        for row, picture in zip(rows.to_pylist(), pictures, strict=True):
            assert_is(row, extracted(plain, picture))


def test_views_and_maps_pass_through_with_each_page() -> None:
    extract = Extract(MODEL, Receipt, path_column="source", each_page=True, **QUICK)
    table = pa.table(
        {
            "source": [DAMAGED, PAGES],
            "map": pa.array([[], [("a", 1)]], pa.map_(pa.string(), pa.int64())),
            "view": pa.array(["x", "y"], pa.string_view()),
            "views": pa.array([None, ["z"]], pa.list_(pa.string_view())),
        }
    )
    first, second = table.to_pylist()
    rows = extract(table).select(table.column_names)
    assert rows.schema == table.schema
    assert rows.to_pylist() == [first] + [second] * ocelli.Image(PAGES).page_count
    from_numpy = extract({name: table[name].to_numpy() for name in ("source", "map")})
    assert from_numpy["map"] == rows["map"]


def test_a_model_that_breaks_stops_the_job(
    by_path: Extract, monkeypatch: pytest.MonkeyPatch
) -> None:
    def broken(*arguments: Any, **options: Any) -> None:
        raise ocelli.InvalidModelError("its weights have changed")

    monkeypatch.setattr(ocelli.Model, "extract", broken)
    with pytest.raises(ocelli.InvalidModelError):
        by_path({"source": column(PICTURE)})


@pytest.mark.parametrize(
    ("mode", "share", "given", "threads"),
    [
        ("worker", {"CPU": 2.0}, None, 2),
        ("worker", {"CPU": 2.9}, None, 2),
        ("worker", {"CPU": 0.5}, None, 1),
        ("worker", {"GPU": 1.0}, None, 1),
        ("worker", {"CPU": 1.0}, 3, 3),
        ("driver", {}, None, None),
    ],
)
def test_threads_follow_the_share(
    monkeypatch: pytest.MonkeyPatch, mode: str, share: Any, given: int | None, threads: int | None
) -> None:
    context = SimpleNamespace(
        worker=SimpleNamespace(mode=mode), get_assigned_resources=lambda: share
    )
    ray = SimpleNamespace(
        WORKER_MODE="worker", is_initialized=lambda: True, get_runtime_context=lambda: context
    )
    loads = []

    def load(name: Path, **options: Any) -> ocelli.Model:
        loads.append(options)
        return ocelli.Model(name, **options)

    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr("ocelli.ray._worker.Model", load)
    generate = Generate(TEXT_MODEL, prompt_column="ask", threads=given, max_new_tokens=1)
    for _ in range(2):
        assert kinds(generate({"ask": column("Well?")})) == [None]
    assert loads == [{"threads": threads}]


def test_ray_is_not_imported() -> None:
    program = "import sys; sys.modules['ray'] = None; import ocelli.ray"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_example_finds_the_files_that_the_command_finds(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    folder, schema = tmp_path / "in", tmp_path / "schema.json"
    for name in ["b.PNG", "a/c.pdf", "a.svg", "notes.txt", ".d.png", ".git/e.png", "../far/f.jpg"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for name, target in [("link", "../far"), ("loop", "."), ("same", "a"), ("broken.png", "none")]:
        (folder / name).symlink_to(target)
    schema.write_text('{"type": "boolean"}')
    binary = os.environ.get("OCELLI_BINARY") or "ocelli"
    line = [binary, "extract", str(MODEL), str(folder), "--json-schema", str(schema)]
    rows = subprocess.run(line, capture_output=True).stdout.splitlines()
    expected = [json.loads(row)["source"] for row in rows]
    assert len(expected) == 5

    monkeypatch.setitem(sys.modules, "ray", mock.Mock(**{"data.from_arrow": list}))
    example = runpy.run_path(str(ROOT / "examples/extract_on_ray.py"))
    blocks = example["list_documents"](folder, block_size=3)
    assert [block["source"].to_pylist() for block in blocks] == [expected[:3], expected[3:]]


def object_of(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


TREE = {"$defs": {"tree": object_of(next={"$ref": "#/$defs/tree"})}, "$ref": "#/$defs/tree"}


@pytest.mark.parametrize(
    ("schema", "kind", "text", "value"),
    [
        ({"type": ["number", "null"]}, pa.float64(), "3", 3.0),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, pa.int64(), "null", None),
        ({"type": "integer"}, pa.int64(), str(2**63 - 1), 2**63 - 1),
        ({"type": "integer"}, pa.int64(), "9007199254740993.0", 9007199254740993),
        ({"type": "integer"}, pa.int64(), "1.234567890123456789e18", 1234567890123456789),
        ({"type": "number"}, pa.float64(), str(2**60), 2.0**60),
        ({"type": "number"}, pa.float64(), "6.02e23", 6.02e23),
        ({"type": "number"}, pa.float64(), "0.1", 0.1),
        ({"type": "string", "format": "date"}, pa.string(), '"2020-01-02"', "2020-01-02"),
        ({"enum": [1, 2.5, None]}, pa.float64(), "2.5", 2.5),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, pa.string(), '"a"', "a"),
        ({"type": ["string", "number"]}, pa.string(), "1.50", "1.50"),
        ({"enum": ["a", 1]}, pa.string(), '"a"', '"a"'),
        ({"type": "null"}, pa.string(), "null", None),
        ({"type": "object"}, pa.string(), '{"a": 1}', '{"a": 1}'),
        ({"type": "array", "prefixItems": [{"type": "integer"}]}, pa.string(), "[1]", "[1]"),
        (object_of(a={}) | {"additionalProperties": True}, pa.string(), '{"b": 1}', '{"b": 1}'),
        (
            {"type": "array", "items": object_of(a={"type": "boolean"})},
            pa.list_(pa.struct([("a", pa.bool_())])),
            '[{"a": true}, {}]',
            [{"a": True}, {"a": None}],
        ),
        (TREE, pa.struct([("next", pa.string())]), '{"next": {}}', {"next": "{}"}),
    ],
)
def test_a_schema_gives_the_values_type(schema: Any, kind: Any, text: str, value: Any) -> None:
    value_type = ValueType(schema)
    assert value_type.arrow == kind
    converted, misfits = value_type.convert(text)
    assert (pa.array([converted], kind).to_pylist(), misfits) == ([value], [])


@pytest.mark.parametrize(
    "text", ["9007199254740993", "9007199254740993.0", "-9.007199254740993e15"]
)
@pytest.mark.parametrize(
    "schema", [{"type": "number"}, {"type": ["integer", "number"]}, {"enum": [2**53 + 1, 1.5]}]
)
def test_a_whole_number_is_never_rounded(schema: Any, text: str) -> None:
    assert ValueType(schema).convert(text) == (None, [""])


def test_a_number_too_large_for_its_column_is_named() -> None:
    schema = object_of(**{"a/b": {"type": "integer", "minimum": 2**63}}) | {"required": ["a/b"]}
    rows = Extract(MODEL, schema, path_column="source", **QUICK)({"source": column(PICTURE)})
    (row,) = rows.to_pylist()
    assert row["value"] == {"a/b": None} and json.loads(row["value_json"])["a/b"] >= 2**63
    assert ("value_not_in_column", "/a~1b") in [(it["code"], it["path"]) for it in row["warnings"]]
    assert ValueType({"type": "number"}).convert("1e999") == (None, [""])
