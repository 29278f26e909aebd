#!/usr/bin/env bash
# Installs the engines, and runs the tests. They download four small models, 2.3 GB in all.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo run --locked -- setup
cargo test --locked

# OpenVINO picks other kernels on small Intel boxes. The cap is read once, so it needs a process.
if [ "$(uname -m)" = x86_64 ]; then
  ONEDNN_MAX_CPU_ISA=AVX2 cargo test --locked --lib -- backend::openvino openvino::quantised
fi

scripts/test_installed.sh
