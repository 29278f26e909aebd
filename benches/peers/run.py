"""Measures ocelli beside llama.cpp, optimum-intel, OpenVINO GenAI and ONNX Runtime GenAI.

The peers are installed and their models converted under --work when a case first needs them
(about 22 GB for all). Results gather in results.json there, so a case can be run again alone.
Tables go to standard output. Needs Linux, Python 3.11, CMake, a C++ compiler and a quiet machine.

Each measurement is the first request of a fresh process, for every runtime alike. One short
request beforehand, in a process of its own, fills the caches on disk.
"""

import argparse
import hashlib
import json
import os
import platform
import re
import shlex
import time
from pathlib import Path

import install
from figures import Results
from processes import HERE, ROOT, Failure, build, say
from report import markdown
from runners import Ocelli
from workloads import CASES, Bench

KL_COMMAND = "cargo test --locked --lib -- --ignored --nocapture divergence_for_the_benchmark"


def absolute(text: str) -> Path:
    return Path(text).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--work", type=absolute, required=True, metavar="DIR")
    add("--picture", type=absolute, required=True, help="a 3:2 photo makes 876 prompt tokens")
    add("--ocelli", type=absolute, default=ROOT / "target/release/ocelli", metavar="BINARY")
    add("--ocelli-flags", default="", metavar="FLAGS", help="more flags for each `ocelli run`")
    add("--only", nargs="*", choices=CASES, default=list(CASES), help="with none, only report")
    add("--rounds", type=int, default=3)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--tokens", type=int, default=64, help="the length of each answer")
    add("--receipts", type=int, default=10, help="how many to read, up to 10")
    add("--charts", type=absolute, default=ROOT / "docs", metavar="DIR")
    add("--qwen-settings", type=absolute, metavar="DIR", help="Qwen2-VL-2B's JSON files, if local")
    add("--kl-command", default=KL_COMMAND, metavar="COMMAND", help="default: %(default)s")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads, arguments.receipts, arguments.tokens - 1) < 1:
        parser.error("--rounds, --threads and --receipts must be 1 or more, and --tokens 2 or more")
    for file in (arguments.picture, arguments.ocelli):
        if arguments.only and not file.is_file():
            parser.error(f"{file} is not a file")
    return arguments


def conditions(bench: Bench) -> dict[str, object]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    with bench.ocelli.binary.open("rb") as binary:
        digest = hashlib.file_digest(binary, "sha256").hexdigest()
    return {
        "Processor": processor[1] if processor else platform.machine(),
        "threads": bench.threads,
        "rounds": bench.rounds,
        "answer tokens": bench.tokens,
        "ocelli's SHA-256": digest[:8],
        "ocelli's extra flags": shlex.join(bench.ocelli.extra_flags),
    }


def main() -> None:
    arguments = parse_arguments()
    bench = Bench(
        work=arguments.work,
        picture=arguments.picture,
        ocelli=Ocelli(arguments.ocelli, shlex.split(arguments.ocelli_flags)),
        rounds=arguments.rounds,
        threads=arguments.threads,
        tokens=arguments.tokens,
        receipts=arguments.receipts,
        qwen_settings=arguments.qwen_settings,
        kl_command=arguments.kl_command,
    )
    bench.work.mkdir(parents=True, exist_ok=True)
    file = bench.work / "results.json"
    results: Results = json.loads(file.read_text()) if file.exists() else {}
    failed = []
    for case in arguments.only:
        say(f"case {case}")
        started = time.monotonic()
        try:
            results[case] = {"conditions": conditions(bench), "samples": CASES[case](bench)}
        except Failure as failure:
            say(f"case {case} failed: {failure}")
            failed.append(case)
            # An older figure must not pass for this run's.
            results.pop(case, None)
        file.write_text(json.dumps(results, indent=1) + "\n")
        say(f"case {case} took {time.monotonic() - started:.0f} s")

    if results:
        print(markdown(results))
        versions = install.versions(bench.work)
        print("\nPeers:", ", ".join(f"{name} {version}" for name, version in versions.items()))
        build([install.python(bench.work, "genai"), HERE / "charts.py", file, arguments.charts])
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
