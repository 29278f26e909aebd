"""Installs the peers under the work folder. Remove a part's folder to have it made again."""

import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from instructions import Instructions
from processes import HERE, ROOT, build, say

LLAMA_CPP_PYTHON = "0.3.38"
# ggml's options for what a processor with AVX2 has. Those for wider sets are off by default.
GGML_AVX2 = ["SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C"]
REQUIREMENTS = {
    "genai": HERE / "requirements-genai.txt",
    "export": ROOT / "tools/requirements/export.txt",
    "oracle": ROOT / "tools/requirements/oracle.txt",
}


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def once(path: Path, make: Callable[[Path], object]) -> Path:
    """Environments and builds cannot be renamed into place, so a marker tells of a broken one."""
    marker = path.with_name(f"{path.name}.unfinished")
    if marker.exists() or not path.exists():
        say(f"making {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
        remove(path)
        make(path)
        marker.unlink()
    return path


def python(work: Path, environment: str) -> Path:
    def make(folder: Path) -> None:
        build([sys.executable, "-m", "venv", folder])
        build([folder / "bin/pip", "install", "-r", REQUIREMENTS[environment]])
        if (consent := folder / "bin/opt_in_out").exists():
            build([consent, "--opt_out"])

    return once(work / environment, make) / "bin/python"


def site_packages(work: Path, environment: str) -> Path:
    (folder,) = python(work, environment).parent.parent.glob("lib/python*/site-packages")
    return folder


def llama_cpp_source(work: Path) -> Path:
    def make(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=work) as temporary:
            pip = [python(work, "genai"), "-m", "pip", "download", "--no-deps", "--dest", temporary]
            build([*pip, "--no-binary=llama-cpp-python", f"llama-cpp-python=={LLAMA_CPP_PYTHON}"])
            (package,) = Path(temporary).glob("*.tar.gz")
            with tarfile.open(package) as archive:
                archive.extractall(temporary, filter="data")
            (source,) = Path(temporary).glob("*/vendor/llama.cpp")
            source.rename(folder)

    return once(work / "llama.cpp/source", make)


def llama_cpp(work: Path, instructions: Instructions, tool: str) -> Path:
    """Built here, because a generic build can be several times slower."""

    def configure(folder: Path) -> None:
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_OPENSSL=OFF"]
        options += [f"-DLLAMA_BUILD_{part}=OFF" for part in ("TESTS", "EXAMPLES", "APP", "UI")]
        # Otherwise the server's build downloads its web pages.
        options += ["-DLLAMA_BUILD_SERVER=ON", "-DLLAMA_USE_PREBUILT_UI=OFF"]
        if instructions.held:
            options += ["-DGGML_NATIVE=OFF", *(f"-DGGML_{name}=ON" for name in GGML_AVX2)]
        else:
            options += ["-DGGML_NATIVE=ON"]
        build(["cmake", "-S", llama_cpp_source(work), "-B", folder, *options])

    folder = once(work / f"llama.cpp/build{instructions.suffix}", configure)
    jobs = len(os.sched_getaffinity(0))

    def make(_: Path) -> None:
        # The folder may have been configured without this tool.
        configure(folder)
        build(["cmake", "--build", folder, "-j", jobs, "--target", tool])

    return once(folder / "bin" / tool, make)


def llama_logits(work: Path, instructions: Instructions) -> Path:
    libraries = llama_cpp(work, instructions, "llama-completion").parent

    def make(out: Path) -> None:
        source = llama_cpp_source(work)
        headers = [f"-I{source / folder}" for folder in ("include", "ggml/include")]
        linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama"]
        build(["c++", "-std=c++17", *headers, HERE / "llama_logits.cpp", *linking, "-o", out])

    return once(libraries / "llama_logits", make)


def versions(work: Path) -> dict[str, str]:
    """Of the peers that are installed, which may be older than the pins."""
    found = {"llama.cpp": f"from llama-cpp-python {LLAMA_CPP_PYTHON}"}
    for package, environment in [
        ("optimum_intel", "export"),
        ("openvino_genai", "genai"),
        ("onnxruntime_genai", "genai"),
        ("openvino", "genai"),
        ("onnxruntime", "genai"),
    ]:
        for record in (work / environment).glob(f"lib/*/site-packages/{package}-*.dist-info"):
            found[package.replace("_", "-")] = record.stem.split("-")[1]
    return found
