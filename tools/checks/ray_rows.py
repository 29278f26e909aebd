"""Holds the rows from a local Ray cluster with two workers to those of `ocelli extract`.

    python -m tools.checks.ray_rows MODEL --ocelli target/release/ocelli

The documents are drawn, and one in ten is damaged. The run `example` is examples/extract_on_ray.py
as it is. In the run `killed`, a worker gets SIGKILL in the middle of a task. It needs Linux,
tools/requirements/ray.txt and bindings/python.
"""

import argparse
import io
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq

from tools.cluster.journal import Entry, JournalledExtract, read_journal
from tools.cluster.local import local_cluster
from tools.cluster.receipts import SCHEMA, draw_receipt
from tools.repository import EXAMPLES

Row = dict[str, Any]

WORKERS = 2
BLOCK = 4
# So that a kill can come when a task has finished some of its rows.
BATCH = 2
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".webp": "WEBP", ".tiff": "TIFF", ".pdf": "PDF"}


def require(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {fault}")


def write_documents(folder: Path, count: int) -> set[str]:
    """Returns the damaged ones: the first two blocks, and some among the others."""
    damaged: set[str] = set()
    for number in range(count):
        suffix = list(FORMATS)[number % len(FORMATS)]
        has_two_pages = number % 50 in (13, 14)
        pages: dict[str, Any] = {"save_all": True, "append_images": [draw_receipt(count + number)]}
        # A PDF would have the time of day, and then be another file in the next run.
        settings = {"creationDate": None, "modDate": None} if suffix == ".pdf" else {}
        file = io.BytesIO()
        draw_receipt(number).save(
            file, FORMATS[suffix], **settings, **(pages if has_two_pages else {})
        )
        content = file.getvalue()
        path = folder / f"box {number // 64}" / f"reçu-{number:04}{suffix}"
        if number < 2 * BLOCK or number % 16 == 11:
            noise = random.Random(number).randbytes(500)
            content = [content[: len(content) // 3], noise, content[:40], b""][len(damaged) % 4]
            damaged.add(str(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (folder / "notes.txt").write_text("Not a document.")
    draw_receipt(2 * count).save(folder / ".hidden.png")
    return damaged


def rows_of_command(arguments: argparse.Namespace, folder: Path, work: Path) -> list[Row]:
    """In shards of one thread each. Rows that an earlier run left in `work` are kept."""
    command = [arguments.ocelli, "extract", arguments.model, str(folder)]
    command.append(f"--json-schema={arguments.schema}")
    for name, value in {"threads": 1, **arguments.options}.items():
        command.append(f"--{name.replace('_', '-')}={value}")
    command += ["--each-page"] * arguments.each_page

    def read_shard(shard: int) -> list[Row]:
        output = work / f"expected-{shard}.jsonl"
        own = ["--shard", f"{shard}/{WORKERS}", "--output", str(output)]
        ran = subprocess.run([*command, *own], capture_output=True, text=True)
        require(ran.returncode in (0, 2, 3) and "rows in" in ran.stderr, ran.stderr[-2000:])
        return [json.loads(line) for line in output.read_bytes().splitlines()]

    with ThreadPoolExecutor(WORKERS) as pool:
        rows = [row for shard in pool.map(read_shard, range(1, WORKERS + 1)) for row in shard]
    return [{name: value for name, value in row.items() if name != "produced_by"} for row in rows]


def as_line(row: Row) -> Row:
    """A row of Parquet, as `ocelli extract` would write it."""
    line = {name: row[name] for name in ("source", "page", "error") if row.get(name) is not None}
    if row["error"]:
        filled = [name for name in ("value", "value_json", "fields") if row[name] is not None]
        require(not filled, f"{row['source']} failed, and has {filled}")
        return line
    fields = {}
    for field in row["fields"]:
        choices = {each["choice"]: each["probability"] for each in field["probabilities"] or []}
        members = {**field, "path": None, "probabilities": choices or None}
        fields[field["path"]] = {name: it for name, it in members.items() if it is not None}
    value = json.loads(row["value_json"])
    warnings = [each for each in row["warnings"] if each["code"] != "value_not_in_column"]
    require(
        warnings != row["warnings"] or is_typed_form(row["value"], exact(row["value_json"])),
        f"{row['source']} has the value {row['value']}, and the value_json {value}",
    )
    return line | {"value": value, "fields": fields, "warnings": warnings}


def exact(text: str) -> Any:
    return json.loads(text, parse_float=Decimal)


def is_typed_form(typed: Any, value: Any) -> bool:
    if isinstance(typed, dict):
        names = typed.keys() | value.keys()
        return all(is_typed_form(typed.get(name), value.get(name)) for name in names)
    if isinstance(typed, list):
        return len(typed) == len(value) and all(map(is_typed_form, typed, value))
    if isinstance(typed, float):
        written = Decimal(value)
        if written != int(written):
            return typed == float(written)
        # A whole number keeps every digit that was written, which 6.02e23 has three of.
        is_short = int(written.as_tuple().exponent) > 0
        return written == Decimal(typed) or (is_short and written == Decimal(repr(typed)))
    return typed == value or (isinstance(typed, str) and exact(typed) == value)


def compare(name: str, output: Path, expected: list[Row]) -> None:
    def key(row: Row) -> tuple[str, int | None]:
        return row["source"], row.get("page")

    def without_flags(row: Row) -> Row:
        """The command adds its own flags to the remedy for a full context."""
        if row.get("error", {}).get("kind") != "context_overflow":
            return row
        return row | {"error": "context_overflow"}

    schemas = [pq.read_schema(file) for file in output.iterdir()]
    require(len(schemas) > 1, f"{name}: one file cannot show that the files' schemas agree")
    require(all(each == schemas[0] for each in schemas), f"{name}: the files' schemas differ")
    rows = [as_line(row) for row in pq.read_table(output).to_pylist()]
    found, wanted = Counter(map(key, rows)), Counter(map(key, expected))
    require(found == wanted, f"{name}: too many of {found - wanted}, too few of {wanted - found}")
    by_key = {key(row): row for row in expected}
    for row in rows:
        twin = by_key[key(row)]
        require(without_flags(row) == without_flags(twin), f"{name}:\n{row}\nis not\n{twin}")
    print(f"{name}: {len(rows)} rows in {len(schemas)} files of one schema, each once and equal")


def run_example(arguments: argparse.Namespace, folder: Path, output: Path, address: str) -> None:
    command = [sys.executable, str(EXAMPLES / "extract_on_ray.py"), arguments.model]
    command += map(str, [arguments.schema, folder, output])
    command += [f"--workers={WORKERS}", f"--block-size={BLOCK}"]
    command += [f"--rows-per-file={BLOCK}", f"--options={json.dumps(arguments.options)}"]
    command += ["--each-page"] * arguments.each_page
    environment = {**os.environ, "RAY_ADDRESS": address}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    require(ran.returncode == 2 and "rows in" in ran.stdout, f"the example:\n{ran.stderr[-4000:]}")


def last_of(pid: int, entries: Iterable[Entry]) -> Entry:
    return [entry for entry in entries if entry.pid == pid][-1]


def kill_busy_worker(journal: Path, after: int, order: list[str], ended: threading.Event) -> Entry:
    """Waits for `after` documents, and returns the batch that the worker was computing."""
    while not ended.wait(0.01):
        entries = read_journal(journal)
        if sum(len(entry.sources) for entry in entries if entry.step == "ended") < after:
            continue
        for pid in {entry.pid for entry in entries}:
            entry = last_of(pid, entries)
            if entry.step != "begun" or order.index(entry.sources[0]) % BLOCK == 0:
                continue
            # Stopped, it cannot finish between our look at it and the kill.
            worker = psutil.Process(pid)
            worker.send_signal(signal.SIGSTOP)
            while worker.status() != psutil.STATUS_STOPPED:
                time.sleep(0.001)
            spent = sum(worker.cpu_times()[:2]) - entry.cpu_seconds
            if spent > 0.01 and last_of(pid, read_journal(journal)) == entry:
                worker.send_signal(signal.SIGKILL)
                print(f"killed: worker {pid}, {spent:.2f} s of CPU into its task's second batch")
                return entry
            worker.send_signal(signal.SIGCONT)
    raise RuntimeError("the job ended before a worker could be caught at work")


def run_killed(arguments: argparse.Namespace, folder: Path, output: Path, journal: Path) -> None:
    import ray

    from examples.extract_on_ray import list_documents, write_rows

    documents = list_documents(folder, BLOCK)
    order = [row["source"] for row in documents.take_all()]
    options = {"path_column": "source", "each_page": arguments.each_page, **arguments.options}
    rows = documents.map_batches(
        JournalledExtract,
        fn_constructor_args=(arguments.model, arguments.schema.read_text()),
        fn_constructor_kwargs={"journal": journal, **options},
        batch_format="pyarrow",
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=WORKERS),
        num_cpus=1,
    )
    ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_busy_worker, journal, len(order) // 3, order, ended)
        try:
            write_rows(rows, output, BLOCK)
        finally:
            ended.set()
    victim, entries = killing.result(), read_journal(journal)

    require(last_of(victim.pid, entries) == victim, "the killed worker went on")
    finished = Counter(source for it in entries if it.step == "ended" for source in it.sources)
    require(all(finished[source] for source in victim.sources), "its batch was not done again")
    twice = [source for source, times in finished.items() if times > 1]
    require(twice, "no finished document was read again, so none could have come twice")
    loads = Counter(entry.pid for entry in entries if entry.step == "loaded")
    require(set(loads.values()) == {1}, f"a worker loaded the model again: {loads}")
    threads = {entry.threads for entry in entries if entry.step != "loading"}
    require(threads == {arguments.options.get("threads", 1)}, f"workers had {threads} threads")
    require(not any(entry.is_pinned for entry in entries), "a worker pinned a thread to a core")
    print(f"killed: {len(loads)} workers loaded the model; {len(twice)} documents were read twice")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--ocelli", default="ocelli", help="the command")
    parser.add_argument("--schema", type=Path, default=SCHEMA)
    parser.add_argument("--documents", type=int, default=200)
    parser.add_argument("--each-page", action="store_true")
    parser.add_argument(
        "--options", type=json.loads, default={}, help='such as {"max_image_tokens": 64}'
    )
    parser.add_argument(
        "--runs", nargs="*", choices=["example", "killed"], default=["example", "killed"]
    )
    parser.add_argument("--work", type=Path, help="keeps the command's rows for the next check")
    arguments = parser.parse_args()
    if arguments.documents < 6 * BLOCK:
        parser.error(f"it takes at least {6 * BLOCK} documents")
    if os.path.exists(arguments.model):
        arguments.model = os.path.abspath(arguments.model)
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work = (arguments.work or scratch).absolute()
        folder = work / "receipts"
        shutil.rmtree(folder, ignore_errors=True)
        damaged = write_documents(folder, arguments.documents)
        expected = rows_of_command(arguments, folder, work)
        failed = {row["source"] for row in expected if "error" in row}
        values = {json.dumps(row["fields"]) for row in expected if "fields" in row}
        print(
            f"ocelli extract: {len(expected)} rows, {len(values)} distinct results; "
            f"{len(failed)} documents failed, and {len(damaged)} are damaged"
        )
        require(len({row["source"] for row in expected}) == arguments.documents, "rows are missing")
        require(damaged <= failed, f"damage went unnoticed in {damaged - failed}")
        require(len(values) > len(expected) / 2, "too few results differ to tell rows apart")

        address = stack.enter_context(local_cluster(WORKERS)) if arguments.runs else ""
        for name in arguments.runs:
            if name == "example":
                run_example(arguments, folder, scratch / name, address)
            else:
                run_killed(arguments, folder, scratch / name, scratch / "journal.jsonl")
            compare(name, scratch / name, expected)


if __name__ == "__main__":
    main()
