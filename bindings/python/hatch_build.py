"""Puts Rust's library and command into the wheel, and their source into the sdist.

docs/installing.md lists the variables that this reads.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags

PROJECT = Path(__file__).resolve().parent
CRATE_IN_SDIST = "crate"
CRATE = PROJECT / CRATE_IN_SDIST if (PROJECT / CRATE_IN_SDIST).is_dir() else PROJECT.parent.parent

LIBRARY = {"win32": "ocelli.dll", "darwin": "libocelli.dylib"}.get(sys.platform, "libocelli.so")
COMMAND = "ocelli.exe" if sys.platform == "win32" else "ocelli"
FOLDERS = {LIBRARY: "lib", COMMAND: "bin"}


class VersionHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = crate_field("version")


# Without its type parameters, which are hatchling's to change.
class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        scratch = Path(self.scratch.name)
        included = build_data["force_include"]
        if self.target_name == "sdist":
            included[str(package_crate(scratch))] = CRATE_IN_SDIST
            return

        if version == "editable":
            place_binaries(PROJECT / "src" / "ocelli")
        else:
            place_binaries(scratch)
            included[str(scratch)] = "ocelli"
        # `license-files` cannot reach above this folder.
        licenses = f"ocelli-{self.metadata.version}.dist-info/licenses"
        included[str(CRATE / "LICENSE")] = f"{licenses}/LICENSE"
        if notices := os.environ.get("OCELLI_WHEEL_NOTICES"):
            included[notices] = f"{licenses}/rust"
        platform = os.environ.get("OCELLI_WHEEL_PLATFORM") or local_platform()
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def crate_field(name: str) -> str:
    """Python 3.10 has no TOML reader, and `[package]` is the manifest's first table."""
    manifest = CRATE / "Cargo.toml"
    if not manifest.is_file():
        sys.exit(f"ocelli is built from its whole repository or an sdist: {manifest} is missing")
    field = re.search(rf'^{name} = "(.+)"$', manifest.read_text(encoding="utf-8"), re.MULTILINE)
    if field is None:
        sys.exit(f"{manifest} has no {name}")
    return field[1]


def local_platform() -> str:
    """A tag that promises nothing about other machines' C libraries."""
    return next(tag for tag in platform_tags() if not tag.startswith(("manylinux", "musllinux")))


def cargo(*arguments: str) -> str:
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))
    program = shutil.which("cargo") or shutil.which("cargo", path=home / "bin")
    if program is None:
        sys.exit(
            f"Building ocelli from source needs Cargo, of Rust {crate_field('rust-version')} or "
            "later, and it is not on PATH. Install Rust from https://rustup.rs, or install a wheel "
            "of ocelli, which needs no Rust."
        )
    command = [program, *arguments, "--locked"]
    result = subprocess.run(command, cwd=CRATE, stdout=subprocess.PIPE, encoding="utf-8")
    if result.returncode != 0:
        sys.exit(f"`cargo {arguments[0]}` failed for the reason above")
    return result.stdout


def build_binaries() -> dict[str, Path]:
    """Cargo says where they are, which depends on its variables and configuration."""
    profile = os.environ.get("OCELLI_CARGO_PROFILE") or "release"
    output = cargo("build", f"--profile={profile}", "--message-format=json-render-diagnostics")
    messages = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    files = (Path(file) for message in messages for file in message.get("filenames", ()))
    return {file.name: file for file in files}


def place_binaries(package: Path) -> None:
    prebuilt = os.environ.get("OCELLI_PREBUILT")
    built = {file.name: file for file in Path(prebuilt).glob("*")} if prebuilt else build_binaries()
    for name, folder in FOLDERS.items():
        if name not in built:
            where = f"{prebuilt}, which OCELLI_PREBUILT names" if prebuilt else "what Cargo built"
            sys.exit(f"There is no {name} in {where}")
        placed = package / folder / name
        placed.parent.mkdir(exist_ok=True)
        # A running process may have the old one mapped.
        placed.unlink(missing_ok=True)
        shutil.copyfile(built[name], placed)
        placed.chmod(0o755)
        strip(placed)


def strip(binary: Path) -> None:
    """Cargo's own `strip` setting would compile again what a plain build has left."""
    if sys.platform == "win32":
        return  # The symbols are in a file of their own.
    only_local_symbols = ["-x"] if sys.platform == "darwin" else []
    subprocess.run([os.environ.get("STRIP") or "strip", *only_local_symbols, binary], check=True)


def package_crate(scratch: Path) -> Path:
    """The crate as Cargo would publish it, unpacked."""
    if CRATE.parent == PROJECT:
        return CRATE
    cargo("package", "--no-verify", "--allow-dirty", f"--target-dir={scratch}")
    name = f"ocelli-{crate_field('version')}"
    shutil.unpack_archive(scratch / "package" / f"{name}.crate", scratch, "gztar")
    return scratch / name
