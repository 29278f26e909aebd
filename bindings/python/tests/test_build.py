"""What the build says when it lacks something. test.sh is the build that succeeds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1]


def complaint(folder, project=PROJECT, **variables):
    command = [sys.executable, "-B", "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    without_rust = {"PATH": str(folder), "CARGO_HOME": str(folder), "OCELLI_PREBUILT": ""}
    environment = {**os.environ, **without_rust, **variables}
    result = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    assert not list(folder.glob("*.whl"))
    return result.stderr


def test_a_missing_cargo_is_named(tmp_path):
    assert "needs Cargo, of Rust 1." in complaint(tmp_path)


def test_a_missing_prebuilt_file_is_named(tmp_path):
    said = complaint(tmp_path, OCELLI_PREBUILT=str(tmp_path))
    assert f"in {tmp_path}, which OCELLI_PREBUILT names" in said


def test_a_folder_without_the_repository_is_refused(tmp_path):
    copy = tmp_path / "bindings/python"
    copy.mkdir(parents=True)
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(PROJECT / name, copy)
    assert "from its whole repository or an sdist" in complaint(tmp_path, copy)
