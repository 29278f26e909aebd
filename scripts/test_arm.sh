#!/usr/bin/env bash
# Builds for aarch64 with the oldest supported Rust, and runs the kernels' tests and the tiny models
# on emulated processors. It needs x86-64 Linux with a C compiler, pip and micromamba, and keeps
# everything in target/arm.
#
# Dependencies are not optimised. CARGO_PROFILE_DEV_OPT_LEVEL=0 does the same for ocelli, which then
# builds sooner and runs slower.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/stage.sh

folder=$PWD/target/arm
rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
onnxruntime=$(sed -n '/name: "onnxruntime"/{n;s/.*version: "\(.*\)",$/\1/p}' src/bin/ocelli/setup/wheels.rs)
tools=$folder/rust-${rust:?}
export OCELLI_ONNXRUNTIME=$folder/onnxruntime-${onnxruntime:?} OCELLI_CACHE=$folder/cache

stage "the tools"
if [ ! -x "$tools/bin/cargo" ]; then
  CONDA_PKGS_DIRS=$folder/conda-packages micromamba create --quiet --yes --prefix "$tools" \
    --channel conda-forge "rust=$rust" "rust-std-aarch64-unknown-linux-gnu=$rust" \
    gcc_impl_linux-aarch64=15 sysroot_linux-aarch64=2.34 qemu-execve-aarch64=10
  rm -rf "$folder/conda-packages"
fi
if [ ! -d "$OCELLI_ONNXRUNTIME" ]; then
  python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile --no-deps \
    --only-binary=:all: --platform manylinux_2_28_aarch64 --python-version 3.12 \
    --target "$OCELLI_ONNXRUNTIME" "onnxruntime==$onnxruntime"
fi

compiler=aarch64-conda-linux-gnu-gcc
export PATH=$tools/bin:$PATH
export CC_aarch64_unknown_linux_gnu=$compiler AR_aarch64_unknown_linux_gnu=$compiler-ar
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$compiler

cargo_for_arm() {
  cargo "$1" --locked --target aarch64-unknown-linux-gnu --target-dir "$folder" \
    --config 'profile.dev.package."*".opt-level=0' "${@:2}"
}

stage "building for aarch64"
cargo_for_arm build
cargo_for_arm test --lib --no-run

emulator=qemu-execve-aarch64
QEMU_LD_PREFIX=$("$compiler" -print-sysroot)
QEMU_SET_ENV=LD_LIBRARY_PATH=$(dirname "$("$compiler" -print-file-name=libstdc++.so.6)")
export QEMU_LD_PREFIX QEMU_SET_ENV CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$emulator

# Cargo is content with a filter that matches nothing.
run_tests() {
  cargo_for_arm test --quiet --lib -- "$@" | tee "$folder/tests.log"
  grep -q '^test result: ok\. [1-9]' "$folder/tests.log" || { echo "No test matches $1" >&2; exit 1; }
}

# The command refuses kernels that the processor lacks, whereas the tests take those that they find.
test_on() {
  local processor=$1 kernels=$2
  export QEMU_CPU=$processor
  stage "$processor, with ocelli.kernels=$kernels"
  cargo_for_arm run --quiet -- run tests/fixtures/llama Hi --max-new-tokens 4 --backend onnx \
    --precision int8 --onnx-property "ocelli.kernels=$kernels" >/dev/null
  run_tests parity::one_family_stays_near_its_oracle_in_int8
  [ "$kernels" != off ] || return 0
  # Tests that load every family would take too long here.
  run_tests kernels:: --skip tests::models::
}

# Neither dot product nor i8mm, then the first, then both. ONNX Runtime crashes on qemu's `max`,
# which has SME.
test_on cortex-a53 off
test_on neoverse-n1 neon
test_on neoverse-v1 i8mm

stage "all passed"
