#!/usr/bin/env bash
# Builds the wheel to distribute: for glibc 2.28, as the engines' wheels are.
#
#   build_wheel.sh [FOLDER]     dist by default
#
# It needs Linux with Rust, CMake, Python and micromamba. Its compiler, its tools and Cargo's files
# stay in CARGO_TARGET_DIR, which is target/wheel by default.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=$(realpath -m "${1:-$root/dist}")
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target/wheel}")
export CARGO_TARGET_DIR
cd "$root"
source scripts/stage.sh

glibc=2.28
machine=$(uname -m)
platform=manylinux_${glibc/./_}_$machine
compilers=$CARGO_TARGET_DIR/manylinux
tools=$CARGO_TARGET_DIR/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$*" >&2
  exit 1
}

stage "the tools"
gnu=$compilers/bin/$machine-conda-linux-gnu
if [ ! -x "$gnu-gcc" ]; then
  CONDA_PKGS_DIRS=$CARGO_TARGET_DIR/conda-packages micromamba create --quiet --yes \
    --prefix "$compilers" --channel conda-forge \
    "gcc_impl_linux-${machine/x86_64/64}=14" "sysroot_linux-${machine/x86_64/64}=$glibc"
  rm -rf "$CARGO_TARGET_DIR/conda-packages"
fi
# All that these add to GCC's own is a run path to the compiler's folder.
rm -f "$compilers"/lib/gcc/*/*/specs
[ -d "$tools" ] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check -r tools/requirements/wheel.txt

stage "the wheel"
cmake -DCARGO="$(command -v cargo)" -DOUTPUT="$scratch/notices" -P cmake/write_notices.cmake
cd bindings/python
env CC="$gnu-gcc" AR="$gnu-ar" "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$gnu-gcc" \
  OCELLI_WHEEL_PLATFORM="$platform" OCELLI_WHEEL_NOTICES="$scratch/notices" \
  "$tools/bin/hatchling" build --target wheel --directory "$scratch"
cd "$root"
wheel=$(echo "$scratch"/ocelli-*.whl)

stage "its tag and its binaries"
"$tools/bin/auditwheel" show "$wheel" | tr -s '\n' ' ' >"$scratch/audit"
tag=$(sed -n 's/.*consistent with the following platform tag: "\([^"]*\)".*/\1/p' "$scratch/audit")
if [[ $tag != manylinux_* ]] || ! printf '%s\n' "$tag" "$platform" | sort --check=quiet -V; then
  fail "It is not $platform: $(cat "$scratch/audit")"
fi
python3 -m zipfile --extract "$wheel" "$scratch/unpacked"
library=$scratch/unpacked/ocelli/lib/libocelli.so
diff <(grep -v '^ *//' include/ocelli.h | grep -oE 'ocelli_\w+\(' | tr -d '(' | sort -u) \
  <(nm --dynamic --defined-only --format=just-symbols "$library" | sort) ||
  fail "The library's exports are not the header's functions"
readelf --wide --dynamic --sections "$library" "$scratch/unpacked/ocelli/bin/ocelli" >"$scratch/elf"
if grep -E 'RPATH|RUNPATH|\.symtab' "$scratch/elf"; then
  fail "A binary has a run path, or is not stripped"
fi

mkdir -p "$out"
mv "$wheel" "$out"
echo "auditwheel says $tag: $out/${wheel##*/}"
