"""Uses an installation for Windows under Wine, as a user would. scripts/test_wine.sh runs it.

    python -m tools.checks.wine FOLDER [CHECK...]

FOLDER has `installed`, and Python and .NET for Windows. The checks work on drive C, below a folder
whose name has a space, and letters that no one code page has.
"""

import csv
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
PICTURE = ROOT / "tests/pictures/window.png"
AWKWARD = "Zoë's 写真"
BACKENDS = ["onnx", "openvino"]
# What the oracle wrote for `PICTURE` and `QUESTION`.
ORACLE = json.loads((FIXTURES / "idefics3/expected.json").read_text())[2]
QUESTION = "Describe this image."
AS_THE_ORACLE = ["--precision", "f32", "--max-new-tokens", "12"]


def drive() -> Path:
    return Path(os.environ["WINEPREFIX"]) / "drive_c"


def on_windows(path: Path) -> str:
    letter, root = ("C", drive()) if path.is_relative_to(drive()) else ("Z", Path("/"))
    return f"{letter}:\\" + "\\".join(path.relative_to(root).parts)


class Desk:
    """A folder to work in, with a copy of the installation, a model, a picture and a cache."""

    def __init__(self, folder: Path, tools: Path) -> None:
        self.tools, self.prefix = tools, tools / "installed"
        self.python = tools / "python/python.exe"
        self.folder = folder / AWKWARD
        self.bin = self.folder / "Program Files" / "bin"
        shutil.copytree(self.prefix / "bin", self.bin, copy_function=link_or_copy)
        shutil.copytree(FIXTURES / "idefics3", self.folder / "model")
        shutil.copy(PICTURE, self.folder / "fenêtre 1.png")
        self.current = self.folder
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("OCELLI_")}
        self.environment |= {"OCELLI_CACHE": self.name("cache"), "HF_HUB_OFFLINE": "1"}

    def name(self, file: str) -> str:
        return on_windows(self.folder / file)

    def start(self, program: Path, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            ["wine", on_windows(program), *arguments],
            cwd=self.current,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def run(self, program: Path, *arguments: str, code: int = 0) -> tuple[str, str]:
        process = self.start(program, *arguments)
        out, errors = process.communicate()
        assert process.returncode == code, f"{arguments}: {process.returncode}\n{out}{errors}"
        return out, errors

    def ocelli(self, *arguments: str, code: int = 0) -> str:
        return self.run(self.bin / "ocelli.exe", *arguments, code=code)[0]

    def ask(self, model: str, *flags: str) -> Any:
        picture = self.name("fenêtre 1.png")
        return json.loads(self.ocelli("run", model, QUESTION, "--image", picture, "--json", *flags))

    def rows(self, file: str) -> list[Any]:
        return [json.loads(line) for line in (self.folder / file).read_bytes().splitlines()]


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


CHECKS: dict[str, Callable[[Desk], None]] = {}


def check(function: Callable[[Desk], None]) -> Callable[[Desk], None]:
    CHECKS[function.__name__] = function
    return function


@check
def exports(desk: Desk) -> None:
    header = re.sub("//.*", "", (ROOT / "include/ocelli.h").read_text())
    listing = subprocess.check_output(["llvm-readobj", "--coff-exports", desk.bin / "ocelli.dll"])
    declared = set(re.findall(r"(ocelli_\w+)\(", header))
    exported = set(re.findall(r"Name: (\S+)", listing.decode()))
    assert declared and declared == exported, declared ^ exported


@check
def doctor(desk: Desk) -> None:
    del desk.environment["OCELLI_CACHE"]
    report = json.loads(desk.ocelli("doctor", "--json"))
    found = [engine["library"] for engine in report["engines"]]
    assert found == [on_windows(desk.bin / n) for n in ["onnxruntime.dll", "openvino_c.dll"]], (
        report
    )
    assert report["cache"].endswith("\\AppData\\Local\\ocelli"), report


@check
def missing_runtime(desk: Desk) -> None:
    desk.environment["WINEDLLOVERRIDES"] += ";msvcp140="
    assert desk.ocelli("doctor", code=1).count("Visual C++ Redistributable") == len(BACKENDS)


@check
def frozen(desk: Desk) -> None:
    """The program is not beside the DLL, and the engines are."""
    program, source = desk.folder / "program.exe", ROOT / "abi/1"
    compiler = ["x86_64-w64-mingw32-gcc", "-std=c99", f"-I{source}", "-o", str(program)]
    subprocess.check_call([*compiler, source / "program.c", desk.prefix / "lib/ocelli.lib"])
    desk.environment["WINEPATH"] = on_windows(desk.bin)
    # Its `argv` is in the system's code page, so it gets plain names.
    shutil.copy(PICTURE, desk.folder / "picture.png")
    for backend, graphs in zip(BACKENDS, ["*.onnx", "*.xml"], strict=True):
        desk.run(program, "model", "picture.png", "model\\tokenizer.json", backend)
        assert any((desk.folder / backend).glob(graphs)), f"it did not run on {backend}"
        (desk.bin / "onnxruntime.dll").unlink(missing_ok=True)


@check
def run(desk: Desk) -> None:
    """The second round reads what the first has cached."""
    for backend in BACKENDS * 2:
        answer = desk.ask(desk.name("model"), "--backend", backend, *AS_THE_ORACLE)
        assert answer["token_ids"] == ORACLE["token_ids"], (backend, answer)


@check
def kernels(desk: Desk) -> None:
    """Our own operators, on weights that are mapped from the cache."""
    flags = ["--precision", "int8", "--max-new-tokens", "2", "--backend", "onnx"]
    answer = desk.ask("model", *flags, "--onnx-property", "ocelli.kernels=avx2")
    # In the oracle, these two lead the next best by 0.5 and 6.8 in log-probability.
    assert answer["token_ids"] == ORACLE["token_ids"][:2], answer


@check
def prepare(desk: Desk) -> None:
    for backend in BACKENDS:
        out = desk.name(f"prêt {backend}")
        desk.ocelli("prepare", "model", "--out", out, "--backend", backend, "--precision", "f32")
        assert not any((desk.folder / f"prêt {backend}").glob(".*")), "it left hidden files"
        answer = desk.ask(out, "--max-new-tokens", "12")
        assert answer["token_ids"] == ORACLE["token_ids"], (backend, answer)


def write_requests(desk: Desk, pictures: list[str]) -> list[str]:
    """Returns the command that answers them."""
    lines = []
    for picture in pictures:
        content = [{"type": "image", "path": picture}, {"type": "text", "text": QUESTION}]
        lines.append(json.dumps({"messages": [{"role": "user", "content": content}]}) + "\r\n")
    (desk.folder / "in.jsonl").write_text("".join(lines), encoding="utf-8-sig")
    return ["batch", "model", "--input", "in.jsonl", "--output", "out.jsonl", *AS_THE_ORACLE]


@check
def batch(desk: Desk) -> None:
    whole = desk.name("fenêtre 1.png")
    uri = "file:///" + quote(whole.replace("\\", "/"), safe="/:")
    command = write_requests(desk, [whole, ".\\late.png", uri])
    desk.ocelli(*command, code=2)
    assert ["error" in row for row in desk.rows("out.jsonl")] == [False, True, False]

    # The failed row is tried again, and the last is half written.
    shutil.copy(PICTURE, desk.folder / "late.png")
    output = desk.folder / "out.jsonl"
    output.write_bytes(output.read_bytes()[:-40])
    desk.ocelli(*command)
    answers = [row["result"]["token_ids"] for row in desk.rows("out.jsonl")]
    assert answers == [ORACLE["token_ids"]] * 3, answers
    assert not any(desk.folder.glob(".out*")), "it left hidden files"


HOLD_OPEN = """
import sys, time
with open(sys.argv[1]):
    print("held", flush=True)
    time.sleep(3600)
"""


@check
def extract(desk: Desk) -> None:
    schema = {"type": "object", "required": ["kind"], "properties": {"kind": {"enum": ["a", "b"]}}}
    (desk.folder / "schema.json").write_text(json.dumps(schema))
    scans = desk.folder / "reçus" / "2025 03"
    scans.mkdir(parents=True)
    command = ["extract", "model", "--json-schema", "schema.json", "reçus\\", "--output", "out.csv"]
    command += ["--max-image-tokens", "16"]

    def require_rows(*files: str) -> None:
        with (desk.folder / "out.csv").open(encoding="utf-8-sig", newline="") as table:
            rows = list(csv.DictReader(table))
        assert [row["source"] for row in rows] == [f"reçus/2025 03/{f}" for f in files], rows
        assert all(row["kind"] in ["a", "b"] for row in rows), rows

    shutil.copy(FIXTURES / "pdfs/scan-one-page.pdf", scans / "b.pdf")
    desk.ocelli(*command)
    require_rows("b.pdf")

    # Its row goes first, so the output has to be replaced, and another program prevents that.
    shutil.copy(FIXTURES / "pdfs/paper.png", scans / "a.png")
    with desk.start(desk.python, "-c", HOLD_OPEN, "out.csv.jsonl") as holder:
        try:
            assert holder.stdout and holder.stdout.readline() == "held\n"
            _, errors = desk.run(desk.bin / "ocelli.exe", *command, code=1)
        finally:
            holder.kill()
    assert "close any program" in errors, errors
    require_rows("b.pdf")
    desk.ocelli(*command)
    require_rows("a.png", "b.pdf")


@check
def serve(desk: Desk) -> None:
    oracle = json.loads((FIXTURES / "idefics3/expected.json").read_text())[0]
    server = desk.start(desk.bin / "ocelli.exe", "serve", "model", "--port", "0", *AS_THE_ORACLE)
    assert server.stdout and server.stderr
    try:
        line = server.stdout.readline()
        assert line.startswith("listening on"), line + server.stderr.read()
        connection = http.client.HTTPConnection(urlsplit(line.split()[-1]).netloc)
        body = json.dumps({"messages": oracle["messages"]})
        connection.request(
            "POST", "/v1/chat/completions", body, {"Content-Type": "application/json"}
        )
        answer = json.load(connection.getresponse())
        assert answer["choices"][0]["message"]["content"].strip() == oracle["text"].strip(), answer
    finally:
        server.kill()
        server.wait()


ASK_FROM_PYTHON = """
import json, sys, ocelli
with ocelli.Model(sys.argv[1], precision="f32") as model:
    answer = model.generate(sys.argv[2], images=[sys.argv[3]], max_new_tokens=12)
    schema = {"type": "object", "required": ["kind"], "properties": {"kind": {"const": "a"}}}
    print(json.dumps([answer.to_dict()["token_ids"], model.extract(schema, sys.argv[3]).value]))
"""


@check
def python(desk: Desk) -> None:
    desk.environment["OCELLI_LIBRARY"] = on_windows(desk.bin / "ocelli.dll")
    desk.environment["PYTHONPATH"] = on_windows(ROOT / "bindings/python/src")
    asked = [desk.name("model"), QUESTION, desk.name("fenêtre 1.png")]
    out, _ = desk.run(desk.python, "-B", "-c", ASK_FROM_PYTHON, *asked)
    assert json.loads(out) == [ORACLE["token_ids"], {"kind": "a"}], out


BUILD_FOR_CSHARP = """
source bindings/csharp/environment.sh "$1"
dotnet pack Ocelli -p:OcelliPrefix="$2" -p:OcelliRid=win-x64 --output "$1/feed"
dotnet build Tests --source "$1/feed" --output "$1/tests"
"""


@check
def csharp(desk: Desk) -> None:
    """The binding's own tests, on a package that is made here."""
    work = desk.folder.parent
    subprocess.check_call(["bash", "-ec", BUILD_FOR_CSHARP, "bash", work, desk.prefix], cwd=ROOT)
    # Wine loads no assembly without its `mscoree`, which looks for Mono only in a new prefix.
    desk.environment["WINEDLLOVERRIDES"] += ";mscoree=b"
    # Otherwise .NET 10.0.0 crashes under Wine 8.0, where it frees a method that it has compiled.
    desk.environment["DOTNET_EnableWriteXorExecute"] = "0"
    desk.current = ROOT
    tests = on_windows(work / "tests/Tests.dll")
    out, _ = desk.run(desk.tools / "dotnet/dotnet/dotnet.exe", tests, "tiny", on_windows(work))
    print(out.splitlines()[-1])


def main() -> None:
    tools, names = Path(sys.argv[1]), sys.argv[2:] or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        sys.exit(f"There is no check {min(unknown)}; there are {', '.join(CHECKS)}")
    failed = []
    for name in names:
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=drive()) as folder:
            try:
                CHECKS[name](Desk(Path(folder), tools))
            except Exception:
                traceback.print_exc()
                failed.append(name)
        outcome = "FAILED" if name in failed else "passed"
        print(f"{name} {outcome} in {time.monotonic() - started:.0f} s", flush=True)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
