"""Measures ocelli beside llama.cpp, optimum-intel, OpenVINO GenAI and ONNX Runtime GenAI.

The peers are installed and their models converted under --work when a case first needs them
(about 25 GB for all). Results gather in results.json there, so a case can be run again alone.
Tables go to standard output. Needs Linux, Python 3.11, CMake, a C++ compiler and a quiet machine.

Each measurement is the first request of a fresh process, for every runtime alike. One short
request beforehand, in a process of its own, fills the caches on disk. In the cases serve,
serve-picture and hybrid-second, each is of a server after a warm-up, and --tokens does not apply.

With --instructions avx2 on a processor that has more, the results are in results-avx2.json. ONNX
Runtime has no such limit: its GenAI library is then left out, and in ocelli's graphs the few
operators that are the engine's own are not held.
"""

import argparse
import hashlib
import json
import os
import platform
import shlex
import time
from pathlib import Path

import install
import instructions
from cases import CASES
from figures import Results
from processes import HERE, ROOT, Failure, build, say
from report import markdown
from runners import Ocelli, Peers
from workloads import Bench

KL_COMMAND = "cargo test --locked --lib -- --ignored --nocapture"
INSTRUCTIONS = {"native": instructions.native, "avx2": instructions.avx2}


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
    add("--ocelli-flags", default="", metavar="FLAGS", help="more for `ocelli run` and `serve`")
    add("--only", nargs="*", choices=CASES, default=list(CASES), help="with none, only report")
    add(
        "--without",
        nargs="+",
        default=[],
        metavar="NAME",
        help="contenders' names, or their starts",
    )
    add("--instructions", choices=INSTRUCTIONS, default="native", help="avx2 holds all to AVX2")
    add("--rounds", type=int, default=3)
    add("--setup-only", action="store_true", help="install, convert and warm up; measure nothing")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--tokens", type=int, default=64, help="the length of each answer")
    add("--receipts", type=int, default=10, help="how many to read, up to 10")
    add("--charts", type=absolute, default=ROOT / "docs", metavar="DIR")
    add("--qwen-settings", type=absolute, metavar="DIR", help="Qwen2-VL-2B's JSON files, if local")
    add("--kl-command", default=KL_COMMAND, metavar="COMMAND", help="runs a named test")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads, arguments.receipts, arguments.tokens - 1) < 1:
        parser.error("--rounds, --threads and --receipts must be 1 or more, and --tokens 2 or more")
    if arguments.setup_only:
        arguments.rounds = arguments.receipts = 0
    for file in (arguments.picture, arguments.ocelli):
        if arguments.only and not file.is_file():
            parser.error(f"{file} is not a file")
    try:
        arguments.instructions = INSTRUCTIONS[arguments.instructions]()
    except Failure as failure:
        parser.error(str(failure))
    return arguments


def conditions(bench: Bench, case: str) -> dict[str, object]:
    # The test that measures divergence takes the processor as it is.
    used = instructions.native() if case.endswith("kl") else bench.peers.instructions
    with bench.ocelli.binary.open("rb") as binary:
        digest = hashlib.file_digest(binary, "sha256").hexdigest()
    return {
        "Processor": instructions.about_processor("model name") or platform.machine(),
        "instructions": used.name,
        "held back from": instructions.native().name if used.held else "",
        "threads": bench.threads,
        "rounds": bench.rounds,
        "answer tokens": "" if case.startswith(("serve", "hybrid-second")) else bench.tokens,
        "ocelli's SHA-256": digest[:8],
        "ocelli's extra flags": shlex.join(bench.ocelli.extra_flags),
    }


def set_up(bench: Bench, cases: list[str]) -> None:
    for case in cases:
        say(f"setting up case {case}")
        try:
            CASES[case](bench)
        except Failure as failure:
            raise SystemExit(f"case {case} failed: {failure}") from None


def main() -> None:
    arguments = parse_arguments()
    chosen, without = arguments.instructions, tuple(arguments.without)
    ocelli = Ocelli(arguments.ocelli, shlex.split(arguments.ocelli_flags), chosen)
    if chosen.held:
        without += ("ONNX Runtime GenAI",)
        # Models that OpenVINO compiled for the whole processor must not be used again.
        ocelli = ocelli.with_empty_cache(arguments.work / f"ocelli-cache{chosen.suffix}")
    bench = Bench(
        work=arguments.work,
        picture=arguments.picture,
        ocelli=ocelli,
        peers=Peers(arguments.work, chosen),
        without=without,
        rounds=arguments.rounds,
        threads=arguments.threads,
        tokens=arguments.tokens,
        receipts=arguments.receipts,
        qwen_settings=arguments.qwen_settings,
        kl_command=arguments.kl_command,
    )
    bench.work.mkdir(parents=True, exist_ok=True)
    file = bench.work / f"results{chosen.suffix}.json"
    results: Results = json.loads(file.read_text()) if file.exists() else {}
    if arguments.setup_only:
        return set_up(bench, arguments.only)
    failed = []
    for case in arguments.only:
        say(f"case {case}")
        started = time.monotonic()
        try:
            results[case] = {"conditions": conditions(bench, case), "samples": CASES[case](bench)}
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
