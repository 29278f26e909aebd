"""Measures `ocelli extract`: how many fields are right, and how well confidence ranks them.

The questions were settled on the even receipts and on the documents of seed 0. So the odd
receipts, and another seed, are the ones to report.
Exits with 1 if a target is missed. Needs requirements.txt and `cargo build --release`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import judge
import pdfs
from documents import draw, make_documents
from invoices import draw_invoice, make_invoices
from measure import MODELS, ROOT, absolute
from schemas import DRAWN, NAMES, REAL, BusinessDocument, Receipt
from scores import Share
from tables import count, table, verdict

INVOICES = "drawn invoices"
SETS = [DRAWN, INVOICES, REAL]
GOALS = {DRAWN: 93, REAL: 65}
RANKING_GOAL = 85
TIME_GOAL = 1.3
PARTS = ["values", "time", "pdfs"]
HALVES = {"odd": slice(1, None, 2), "even": slice(0, None, 2), "all": slice(None)}
# With this code, only some rows may have failed.
BAD_INPUT = 2


class Item(BaseModel):
    description: str
    quantity: int
    amount: float


class Invoice(BaseModel):
    items: list[Item]


@dataclass(frozen=True)
class DocumentSet:
    name: str
    schema: type[BaseModel]
    image_tokens: int
    truths: dict[Path, BaseModel]


@dataclass(frozen=True)
class Mark:
    source: Path
    pointer: str
    truth: object
    value: object
    is_right: bool
    confidence: float | None

    @property
    def column(self) -> str:
        return self.pointer.rsplit("/", 1)[1]


def document_sets(arguments: argparse.Namespace, out: Path) -> Iterator[DocumentSet]:
    half = HALVES[arguments.half]
    drawn: dict[Path, BaseModel] = {}
    for index, document in list(enumerate(make_documents(arguments.seed)))[half]:
        draw(document).save(path := out / f"document-{index:02}.png")
        drawn[path] = BusinessDocument.model_validate(document, from_attributes=True)
    yield DocumentSet(DRAWN, BusinessDocument, 64, drawn)

    invoices: dict[Path, BaseModel] = {}
    for index, invoice in list(enumerate(make_invoices(arguments.seed)))[half]:
        draw_invoice(invoice).save(path := out / f"invoice-{index:02}.png")
        invoices[path] = Invoice.model_validate(invoice, from_attributes=True)
    yield DocumentSet(INVOICES, Invoice, 64, invoices)

    if not arguments.receipts:
        print("The real receipts are left out, as --receipts was not given.\n")
        return
    labels = map(json.loads, (arguments.receipts / "labels.jsonl").read_bytes().splitlines()[half])
    real: dict[Path, BaseModel] = {
        arguments.receipts / label["source"]: Receipt.model_validate(label["value"])
        for label in labels
    }
    yield DocumentSet(REAL, Receipt, 640, real)


def leaves(value: Any, pointer: str = "") -> Iterator[tuple[str, object]]:
    if not isinstance(value, dict | list):
        yield pointer, value
        return
    for step, part in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(part, f"{pointer}/{step}")


def marks_of(source: Path, truth: BaseModel, row: dict[str, Any]) -> Iterator[Mark]:
    """A value that is missing is wrong, and so is one in a line that the document lacks."""
    expected = dict(leaves(truth.model_dump(mode="json")))
    got = dict(leaves(row.get("value", {})))
    for pointer in expected | got:
        is_text = pointer.endswith((*NAMES, "description"))
        same = judge.same_name if is_text else judge.equal
        is_right = pointer in expected and pointer in got and same(got[pointer], expected[pointer])
        confidence = row.get("fields", {}).get(pointer, {}).get("confidence")
        yield Mark(source, pointer, expected.get(pointer), got.get(pointer), is_right, confidence)


def extract(command: list[str], documents: DocumentSet, out: Path) -> list[Mark]:
    schema = out / "schema.json"
    schema.write_text(json.dumps(documents.schema.model_json_schema()))
    flags = ["--json-schema", str(schema), "--max-image-tokens", str(documents.image_tokens)]
    started = time.monotonic()
    done = subprocess.run([*command, *flags, *documents.truths], stdout=subprocess.PIPE)
    seconds = time.monotonic() - started
    rows = {Path(row["source"]): row for row in map(json.loads, done.stdout.splitlines())}
    if done.returncode not in (0, BAD_INPUT) or rows.keys() != documents.truths.keys():
        raise SystemExit(f"ocelli extract exited with {done.returncode} after {len(rows)} rows")
    each = f"{seconds / len(rows):.1f} s each"
    print(f"{len(rows)} {documents.name}: {each}, with one load of the model.\n", flush=True)
    truths = documents.truths.items()
    return [mark for path, truth in truths for mark in marks_of(path, truth, rows[path])]


def share(marks: list[Mark], goal: int | None = None) -> Share:
    return Share(sum(mark.is_right for mark in marks), len(marks), goal)


def ranking(marks: list[Mark], goal: int | None = None) -> Share:
    """Of all the pairs of a right value and a wrong one, those where the right one is surer."""
    sure = [(mark.is_right, mark.confidence) for mark in marks if mark.confidence is not None]
    right = [confidence for is_right, confidence in sure if is_right]
    wrong = [confidence for is_right, confidence in sure if not is_right]
    pairs = [one > other for one in right for other in wrong]
    return Share(sum(pairs), len(pairs), goal)


def report(marks: dict[str, list[Mark]]) -> int:
    """Prints the scores and the misses, and returns how many targets are missed."""
    shares: dict[str, Share] = {}
    for name, own in marks.items():
        for column in dict.fromkeys(mark.column for mark in own):
            shares[f"{name}: {column}"] = share([mark for mark in own if mark.column == column])
        shares[f"**{name}**"] = share(own, GOALS.get(name))
        shares[f"{name}: pairs in which the right value is surer"] = ranking(own)
    every = [mark for own in marks.values() for mark in own]
    shares["A right value outranks a wrong one"] = ranking(every, RANKING_GOAL)
    for threshold in (0.5, 0.8):
        passed = [mark for mark in every if (mark.confidence or 0) >= threshold]
        shares[f"Confidence of {threshold} or more"] = share(passed)
    rows = [[title, str(one.among), count(one), verdict(one)] for title, one in shares.items()]
    print(table(["Extracted", "Of", "Right", "Target"], rows), end="\n\n")
    for mark in every:
        if not mark.is_right:
            values = f"{mark.value!r} for {mark.truth!r}, at {mark.confidence}"
            print(f"- {mark.source.name} {mark.pointer}: {values}")
    return sum(one.missed for one in shares.values())


def time_a_dozen_fields(ocelli: str, model: str, flags: list[str], rounds: int) -> int:
    """On a page of 13 views, against one constrained pass, in turns."""
    page, schema = ROOT / "examples/invoice.png", Path(__file__).with_name("dozen.schema.json")
    flags = [*flags, "--json-schema", str(schema)]
    commands = [
        [ocelli, "extract", model, str(page), *flags],
        [ocelli, "run", model, "Read this invoice.", "--image", str(page), "--json", *flags],
    ]

    def one_round() -> list[float]:
        """Without the time to load, which only `run` reports."""
        seconds = []
        for command in commands:
            started = time.monotonic()
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            seconds.append(time.monotonic() - started)
        return [whole - json.loads(output)["timings"]["load_ms"] / 1000 for whole in seconds]

    times = [one_round() for _ in range(rounds)]
    by_field, in_one = (statistics.median(column) for column in zip(*times, strict=True))
    ratio = by_field / in_one
    print(f"\nA dozen fields: {by_field:.1f} s, and {in_one:.1f} s in one pass: {ratio:.2f} times.")
    return ratio > TIME_GOAL


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--ocelli", type=absolute, default=ROOT / "target/release/ocelli", metavar="PATH")
    add("--model", action="append", help=f"may be repeated; default: {' and '.join(MODELS)}")
    add("--backend", default="auto")
    add("--threads", help="for each graph; default: all cores")
    add("--receipts", type=absolute, metavar="FOLDER", help="real ones, with their labels.jsonl")
    add("--seed", type=int, default=1, help="another draws other documents")
    add("--sets", nargs="+", choices=SETS, default=SETS)
    add("--half", choices=HALVES, default="odd")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--rounds", type=int, default=3, help="of the timing")
    arguments = parser.parse_args()
    ocelli, missed = str(arguments.ocelli), 0
    flags = ["--backend", arguments.backend]
    flags += ["--threads", arguments.threads] if arguments.threads else []
    with tempfile.TemporaryDirectory() as scratch:
        sets = [
            one for one in document_sets(arguments, Path(scratch)) if one.name in arguments.sets
        ]
        for model in arguments.model or MODELS:
            print(f"\n## {model}\n", flush=True)
            command = [ocelli, "extract", model, *flags]
            if "pdfs" in arguments.parts:
                missed += pdfs.compare_with_pictures(command, Path(scratch))
            if "values" in arguments.parts:
                missed += report({one.name: extract(command, one, Path(scratch)) for one in sets})
            if "time" in arguments.parts:
                missed += time_a_dozen_fields(ocelli, model, flags, arguments.rounds)
        if "pdfs" in arguments.parts:
            missed += pdfs.memory_of_many_pages([ocelli, "extract", *flags], Path(scratch))
    if missed:
        raise SystemExit(f"targets missed: {missed}")


if __name__ == "__main__":
    main()
