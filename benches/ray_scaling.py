"""Measures two one-core Ray workers against one, with pages an hour for each core and memory.

    python -m benches.ray_scaling HuggingFaceTB/SmolVLM-256M-Instruct

A run's time goes from its first page's start to its last page's end, so it has Ray's own work
between pages and any wait for the slower worker. Start-up is what comes before, and is reported
apart. No page is read twice. It needs Linux, tools/requirements/ray.txt and bindings/python.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import ocelli
import pyarrow.parquet as pq

from tools.cluster.journal import JournalledExtract, read_journal
from tools.cluster.local import local_cluster
from tools.cluster.receipts import SCHEMA, draw_receipt

TARGET = 1.8
WHOLE_CORE = 0.9


@dataclass(frozen=True)
class Run:
    pages_an_hour: float
    start_seconds: float
    load_seconds: float
    # Of the busiest worker: its CPU time for each second of its pages.
    cores: float
    peak_bytes: int


def measure(arguments: argparse.Namespace, workers: int, numbers: range, folder: Path) -> Run:
    import ray

    from examples.extract_on_ray import list_documents, write_rows

    pages, output, journal = folder / "pages", folder / "rows", folder / "journal.jsonl"
    pages.mkdir(parents=True)
    for number in numbers:
        draw_receipt(number).save(pages / f"{number:05}.png")
    # Otherwise the first worker to load would start alone.
    ray.data.DataContext.get_current().wait_for_min_actors_s = 600
    rows = list_documents(pages, block_size=1).map_batches(
        JournalledExtract,
        fn_constructor_args=(arguments.model, arguments.schema.read_text()),
        fn_constructor_kwargs={"journal": journal, "path_column": "source", **arguments.options},
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
    )
    started = time.monotonic()
    write_rows(rows, output, rows_per_file=len(numbers))

    errors = pq.read_table(output)["error"].to_pylist()
    if errors != [None] * len(numbers):
        sys.exit(f"not every page gave one value: {errors}")
    entries = read_journal(journal)
    by_worker = [[it for it in entries if it.pid == pid] for pid in {it.pid for it in entries}]
    if len(by_worker) != workers or not all(len(own) > 2 for own in by_worker):
        sys.exit("a worker died or got no page")
    first = min(own[2].seconds for own in by_worker)
    last = max(own[-1].seconds for own in by_worker)
    return Run(
        pages_an_hour=3600 * len(numbers) / (last - first),
        start_seconds=first - started,
        load_seconds=max(own[1].seconds - own[0].seconds for own in by_worker),
        cores=max(
            (own[-1].cpu_seconds - own[2].cpu_seconds) / (own[-1].seconds - own[2].seconds)
            for own in by_worker
        ),
        peak_bytes=max(entry.peak_bytes for entry in entries),
    )


def spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{pick(values):.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


def report(runs: dict[int, list[Run]]) -> bool:
    print("\nMedians, with the least and the most:")
    for workers, own in runs.items():
        print(f"{workers} worker{'s' * (workers > 1)}")
        print(
            "  pages an hour for each core:", spread([it.pages_an_hour / workers for it in own], 0)
        )
        print("  seconds of start-up:", spread([it.start_seconds for it in own], 1))
        print("  of which loading the model:", spread([it.load_seconds for it in own], 1))
        print("  cores that a worker used:", spread([it.cores for it in own], 2))
        print(f"  a worker's peak memory: {max(it.peak_bytes for it in own) / 2**20:.0f} MiB")
    pairs = zip(runs[1], runs[2], strict=True)
    ratios = [two.pages_an_hour / one.pages_an_hour for one, two in pairs]
    # A lone worker that was kept waiting would flatter the two.
    if statistics.median(run.cores for run in runs[1]) < WHOLE_CORE:
        print("No verdict: the lone worker did not get a whole core. Is the machine busy?")
        return False
    is_met = statistics.median(ratios) >= TARGET
    print(f"Two against one: {spread(ratios, 2)}; {TARGET} is {'met' if is_met else 'MISSED'}")
    return is_met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--schema", type=Path, default=SCHEMA)
    parser.add_argument("--pages", type=int, default=8, help="for each worker in each run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--options", type=json.loads, default={}, help='such as {"max_image_tokens": 64}'
    )
    arguments = parser.parse_args()
    if min(arguments.pages, arguments.rounds) < 1:
        parser.error("it takes at least one page and one round")
    if os.path.exists(arguments.model):
        arguments.model = os.path.abspath(arguments.model)
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print(f"{arguments.model}, {arguments.schema.name}, {json.dumps(arguments.options)}")
    # Downloading and writing graphs happen once on a machine, and are no part of a start.
    loading = ocelli.LoadOptions.__annotations__.keys() & arguments.options.keys()
    ocelli.Model(arguments.model, **{name: arguments.options[name] for name in loading}).close()
    runs: dict[int, list[Run]] = {1: [], 2: []}
    drawn = 0
    with tempfile.TemporaryDirectory() as scratch, local_cluster(cpus=2):
        for round_number in range(1, arguments.rounds + 1):
            for workers in (1, 2) if round_number % 2 else (2, 1):
                numbers = range(drawn, drawn := drawn + workers * arguments.pages)
                run = measure(arguments, workers, numbers, Path(scratch, str(drawn)))
                runs[workers].append(run)
                rate = f"{run.pages_an_hour:.0f} pages an hour"
                print(f"round {round_number}, {workers} at once: {rate}", flush=True)
    return 0 if report(runs) else 1


if __name__ == "__main__":
    sys.exit(main())
