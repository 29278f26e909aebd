#!/usr/bin/env bash
# Installs the engines, and runs the tests. They download four small models, 2.3 GB in all.
#
# OCELLI_SHARED_DATA adds the tests on public data. With OCELLI_SAVE_DISK=1, each stage deletes what
# it no longer needs, including every graph in OCELLI_CACHE, which must then be set.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/stage.sh

saves_disk() {
  [ "${OCELLI_SAVE_DISK:-}" = 1 ]
}

drop_graphs() {
  saves_disk || return 0
  stage "deleting the graphs"
  find "${OCELLI_CACHE:?}" -mindepth 1 -maxdepth 1 ! -name engines -exec rm -rf {} +
}

drop_test_programs() {
  saves_disk || return 0
  cargo test --locked --no-run --color never 2>&1 | sed -n 's/^ *Executable .*(\(.*\))$/\1/p' |
    while read -r program; do rm "$program"; done
}

stage "the engines"
cargo run --locked -- setup

stage "the quick tests"
cargo test --locked

# OpenVINO picks other kernels on small Intel boxes. The cap is read once, so it needs a process.
if grep -qsE 'avx512|avx_vnni' /proc/cpuinfo; then
  ONEDNN_MAX_CPU_ISA=AVX2 cargo test --locked --lib -- backend::openvino openvino::quantised
fi

skipped=(--skip by_hand_)
[ -n "${OCELLI_SHARED_DATA:-}" ] || skipped+=(--skip shared_data_)

# Each of these prepares gigabytes of graphs that no other test reads.
for test in smolvlm_500m granite_docling outliers_in_the_towers; do
  stage "$test"
  cargo test --locked --lib -- --ignored "$test" "${skipped[@]}"
  skipped+=(--skip "$test")
  drop_graphs
done

stage "the other tests that download"
cargo test --locked --lib --test programs -- --ignored "${skipped[@]}"

# Those have left SmolVLM's graphs in the cache.
stage "the server's clients"
scripts/test_clients.sh
drop_graphs
drop_test_programs

stage "the installation"
scripts/test_installed.sh

[ -n "${OCELLI_SHARED_DATA:-}" ] || echo "Left out: the shared_data tests, which need OCELLI_SHARED_DATA"
