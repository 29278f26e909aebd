"""Measures how many right values survive a constraint, and how many one schema gets right.

Tables and misses go to standard output, as Markdown. Exits with 1 if a target is missed.
Needs requirements.txt and `cargo build --release`.
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import tables
from alone import GROUPS, Drawn, Trial
from asking import Picture, ask
from documents import draw, make_documents
from schemas import Reading, drawn_readings, real_readings
from scores import alone_scores, schema_scores

ROOT = Path(__file__).resolve().parents[2]
MODELS = ["HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolVLM-500M-Instruct"]
PARTS = [*GROUPS, "schema", "receipts"]


def absolute(text: str) -> Path:
    return Path(text).absolute()


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=JSON") from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--ocelli", type=absolute, default=ROOT / "target/release/ocelli", metavar="PATH")
    add("--model", action="append", help=f"may be repeated; default: {' and '.join(MODELS)}")
    add("--backend", default="auto")
    add("--receipts", type=absolute, metavar="FOLDER", help="real ones, with their labels.jsonl")
    add("--seed", type=int, default=0, help="another draws other documents")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add(
        "--option",
        type=option,
        action="append",
        default=[],
        metavar="NAME=JSON",
        help="a generation option for the constrained rows; may be repeated",
    )
    add("--out", type=absolute, metavar="FOLDER", help="keeps the pictures, rows and answers")
    arguments = parser.parse_args()
    if not arguments.ocelli.is_file():
        parser.error(f"{arguments.ocelli} is not a file")
    if arguments.receipts and not (arguments.receipts / "labels.jsonl").is_file():
        parser.error(f"{arguments.receipts} has no labels.jsonl")
    if set(arguments.parts) == {"receipts"} and not arguments.receipts:
        parser.error("--parts receipts needs --receipts")
    return arguments


def draw_documents(seed: int, folder: Path) -> Drawn:
    folder.mkdir(parents=True, exist_ok=True)
    drawn = {}
    for index, document in enumerate(make_documents(seed)):
        path = folder / f"document-{index:02}.png"
        draw(document).save(path)
        drawn[Picture(path)] = document
    return drawn


def gather(arguments: argparse.Namespace, out: Path) -> tuple[list[Trial], list[Reading]]:
    parts = arguments.parts
    drawn = draw_documents(arguments.seed, out / "documents")
    trials = [trial for name, group in GROUPS.items() if name in parts for trial in group(drawn)]
    readings = list(drawn_readings(drawn)) if "schema" in parts else []
    if "receipts" in parts:
        if arguments.receipts:
            readings += real_readings(arguments.receipts)
        else:
            print("The real receipts are left out, as --receipts was not given.\n")
    return trials, readings


def measure(
    arguments: argparse.Namespace,
    model: str,
    trials: list[Trial],
    readings: list[Reading],
    out: Path,
) -> int:
    """Prints one model's report, and returns how many targets it missed."""
    # Trials of one question share its free row.
    rows = dict.fromkeys(row for trial in trials for row in (trial.free, trial.constrained))
    rows |= dict.fromkeys(reading.row for reading in readings)
    command = [str(arguments.ocelli), "batch", model, "--backend", arguments.backend]
    options = dict(arguments.option)
    started = time.monotonic()
    answers = ask(command, rows, options, out / re.sub(r"[^\w-]+", "-", model).strip("-"))
    seconds = time.monotonic() - started

    alone = list(alone_scores(trials, answers))
    whole = list(schema_scores(readings, answers))
    failed = sum(answer.error is not None for answer in answers.values())
    blocks = [
        f"## {model}",
        f"Seed {arguments.seed}; backend {arguments.backend}; extra options {json.dumps(options)}. "
        f"{len(rows)} rows took {seconds:.0f} s, and {failed} failed.",
        *([tables.alone_table(alone)] if alone else []),
        *([tables.schema_table(whole)] if whole else []),
        *tables.misses(trials, readings, answers),
    ]
    print("\n\n".join(blocks), end="\n\n", flush=True)
    shares = [score.survived for score in alone] + [score.right for score in whole]
    return sum(share.missed for share in shares)


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        trials, readings = gather(arguments, out)
        missed = sum(
            measure(arguments, model, trials, readings, out) for model in arguments.model or MODELS
        )
    if missed:
        raise SystemExit(f"targets missed: {missed}")


if __name__ == "__main__":
    main()
