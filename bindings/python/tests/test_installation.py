"""Which of the installed wheels supplies an engine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ocelli import _installation

TINY_MODEL = Path(__file__).parents[3] / "tests/fixtures/llama"


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """A folder whose distributions hide those that are really installed."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("OCELLI_ONNXRUNTIME", raising=False)
    monkeypatch.delenv("OCELLI_OPENVINO", raising=False)
    return tmp_path


def install(packages, name, version, *files):
    records = packages / f"{name.replace('-', '_')}-{version}.dist-info"
    records.mkdir()
    (records / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (records / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    for file in files:
        (packages / file).parent.mkdir(parents=True, exist_ok=True)
        (packages / file).touch()
    return str(packages / files[-1])


@pytest.mark.parametrize(
    ("other", "library"),
    [
        ("libonnxruntime_providers_shared.so", "libonnxruntime.so.1.32.0"),
        ("onnxruntime_pybind11_state.so", "libonnxruntime.1.32.0.dylib"),
        ("onnxruntime_providers_shared.dll", "onnxruntime.dll"),
    ],
)
def test_onnx_runtime_is_found_by_each_systems_name(packages, other, library):
    files = [f"onnxruntime/capi/{name}" for name in (other, library)]
    expected = install(packages, "onnxruntime", "1.32.0", *files)
    assert _installation.engine_options()["onnx_library"] == expected
    assert _installation.engine_variables()["OCELLI_ONNXRUNTIME"] == expected


@pytest.mark.parametrize(
    "library", ["libopenvino_c.so.2641", "libopenvino_c.2641.dylib", "openvino_c.dll"]
)
def test_openvino_is_found_by_each_systems_name(packages, library):
    files = [f"openvino/libs/{name}" for name in (library.replace("_c", ""), library)]
    expected = install(packages, "openvino", "2026.4.1", *files)
    assert _installation.engine_options()["openvino_library"] == expected
    assert _installation.engine_variables()["OCELLI_OPENVINO"] == expected


@pytest.mark.parametrize(("gpu_version", "is_taken"), [("1.100.0", True), ("1.9.0", False)])
def test_the_gpu_build_is_taken_unless_it_is_too_old(packages, gpu_version, is_taken):
    stem = "onnxruntime/capi/libonnxruntime.so"
    cpu = install(packages, "onnxruntime", "1.32.0", f"{stem}.1.32.0")
    gpu = install(packages, "onnxruntime-gpu", gpu_version, f"{stem}.{gpu_version}")
    assert _installation.engine_options()["onnx_library"] == (gpu if is_taken else cpu)


def test_an_old_wheel_is_passed_over(packages):
    install(packages, "onnxruntime", "1.31.1", "onnxruntime/capi/libonnxruntime.so.1.31.1")
    assert "onnx_library" not in _installation.engine_options()


def test_a_wheel_whose_library_is_gone_is_passed_over(packages):
    os.remove(install(packages, "onnxruntime", "1.32.0", "onnxruntime/capi/onnxruntime.dll"))
    assert "onnx_library" not in _installation.engine_options()


@pytest.mark.parametrize(("value", "is_final"), [("/elsewhere", True), ("", False)])
def test_a_variable_goes_before_the_wheel(packages, monkeypatch, value, is_final):
    install(packages, "onnxruntime", "1.32.0", "onnxruntime/capi/onnxruntime.dll")
    monkeypatch.setenv("OCELLI_ONNXRUNTIME", value)
    assert ("onnx_library" not in _installation.engine_options()) == is_final


def test_a_variable_goes_before_the_wheels_own_library(monkeypatch):
    monkeypatch.delenv("OCELLI_LIBRARY", raising=False)
    assert _installation.library_path().is_file()
    monkeypatch.setenv("OCELLI_LIBRARY", "/elsewhere/libocelli.so")
    assert _installation.library_path() == Path("/elsewhere/libocelli.so")


def run_with_an_empty_cache(program, cache):
    environment = {**os.environ, "OCELLI_CACHE": str(cache)}
    subprocess.run([sys.executable, "-c", program, TINY_MODEL], env=environment, check=True)


def test_a_model_runs_on_the_wheels_engine_without_its_module(tmp_path):
    program = """
import sys, ocelli
assert ocelli.Model(sys.argv[1]).generate("Well?", regex="yes").text == "yes"
assert "onnxruntime" not in sys.modules
"""
    run_with_an_empty_cache(program, tmp_path)
    assert not (tmp_path / "engines").exists()


def test_an_engine_that_one_load_named_serves_the_next(tmp_path):
    program = """
import os, shutil, sys, ocelli
library = ocelli._installation.engine_options()["onnx_library"]
copy = shutil.copy(library, os.environ["OCELLI_CACHE"])
ocelli.Model(sys.argv[1], onnx_library=copy)
ocelli.Model(sys.argv[1], backend="onnx")
assert ocelli.engines()["engines"][0]["library"] == copy
"""
    run_with_an_empty_cache(program, tmp_path)
