"""Reads a schema's values from a folder of documents into Parquet files, on Ray.

    python examples/extract_on_ray.py MODEL examples/receipt.schema.json FOLDER OUTPUT --workers 2

It joins the cluster that RAY_ADDRESS names or that runs here, or else starts one. Every machine
must see both folders under the same paths.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import ray
from ocelli.ray import Extract

# With kinds that cannot be read, so that their rows say how to convert them.
EXTENSIONS = {
    *(".apng", ".avif", ".bmp", ".btf", ".dib", ".gif", ".heic", ".heif", ".hif", ".j2k"),
    *(".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl", ".pam", ".pbm", ".pdf", ".pgm"),
    *(".png", ".pnm", ".ppm", ".svg", ".tif", ".tiff", ".webp"),
}


def find_documents(folder: Path, seen: set[Path], passed_over: list[Path]) -> Iterator[Path]:
    """As `ocelli extract` does: by name, through links, and each folder once."""
    seen.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        # Its row fails, and says why.
        yield folder
        return
    for entry in entries:
        path = Path(entry)
        if entry.name.startswith("."):
            passed_over.append(path)
        elif os.path.isdir(path):
            if path.resolve() not in seen:
                yield from find_documents(path, seen, passed_over)
        elif path.suffix.lower() in EXTENSIONS and (
            os.path.isfile(path) or not os.path.exists(path)
        ):
            yield path
        else:
            passed_over.append(path)


def list_documents(folder: Path, block_size: int) -> ray.data.Dataset:
    """A block is what a worker takes at once, and what is done again if it dies."""
    passed_over: list[Path] = []
    paths = find_documents(folder.absolute(), set(), passed_over)
    # Arrow's text is UTF-8. Any other name is escaped, and its row fails.
    sources = [os.fsencode(path).decode(errors="backslashreplace") for path in paths]
    if passed_over:
        print(f"passed over: {len(passed_over)}, such as {passed_over[0]}", file=sys.stderr)
    if not sources:
        sys.exit(f"{folder} has no pictures or PDF files")
    blocks = (sources[start : start + block_size] for start in range(0, len(sources), block_size))
    return ray.data.from_arrow([pa.table({"source": block}) for block in blocks])


def write_rows(rows: ray.data.Dataset, output: Path, rows_per_file: int) -> None:
    # Writing reserves no CPU, since the workers may hold them all. Only `concurrency` then keeps
    # Ray from starting a process for each file.
    rows.write_parquet(
        str(output.absolute()),
        min_rows_per_file=rows_per_file,
        ray_remote_args={"num_cpus": 0},
        concurrency=1,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("schema", type=Path, help="a JSON Schema")
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path, help="a new or empty folder")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cpus", type=float, default=1, help="for each worker")
    parser.add_argument("--block-size", type=int, default=16, help="documents in a task")
    parser.add_argument("--rows-per-file", type=int, default=10_000)
    parser.add_argument("--each-page", action="store_true")
    parser.add_argument(
        "--options", type=json.loads, default={}, help='such as {"max_image_tokens": 64}'
    )
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    # Ray would add its files to those that are there, and so repeat their rows.
    if arguments.output.exists() and any(arguments.output.iterdir()):
        parser.error(f"{arguments.output} is not empty")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    schema = json.loads(arguments.schema.read_bytes())
    # A worker need not start in this folder.
    model = os.path.abspath(arguments.model) if os.path.exists(arguments.model) else arguments.model
    options = {"each_page": arguments.each_page, **arguments.options}
    documents = list_documents(arguments.folder, arguments.block_size)

    rows = documents.map_batches(
        Extract,
        fn_constructor_args=(model, schema),
        fn_constructor_kwargs={"path_column": "source", **options},
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=arguments.cpus,
    )
    write_rows(rows, arguments.output, arguments.rows_per_file)

    written = pyarrow.dataset.dataset(arguments.output)
    failed = written.count_rows(pyarrow.dataset.field("error").is_valid())
    print(f"rows in {arguments.output}: {written.count_rows()}, of which {failed} failed")
    return 2 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
