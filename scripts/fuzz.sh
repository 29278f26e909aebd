#!/usr/bin/env bash
# Runs one target of tests/fuzz under libFuzzer, which is Debian's libclang-rt-dev.
#
#   fuzz.sh options|values|messages|tools|rows|ffmpeg|pictures|videos|configs|manifests|gguf|calls [LIBFUZZER_ARGUMENT...]
#
# It runs for ten minutes. Its corpus and findings stay in target/fuzz; name a finding to replay it.
set -euo pipefail

# Cargo calls this file again, in front of rustc, for this crate and not for its dependencies.
if [ -n "${OCELLI_INSTRUMENT:-}" ]; then
  [[ " $* " == *" --crate-name build_script_"* || " $* " != *" --crate-name "* ]] && exec "$@"
  exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares} \
    -Clink-arg=-Wl,--unresolved-symbols=ignore-in-object-files
fi

cd "$(dirname "$0")/.."
export OCELLI_FUZZ=${1:?name a target}
shift
folder=$PWD/target/fuzz
driver=$(find /usr/lib/llvm-*/lib -name "libclang_rt.fuzzer_no_main-$(uname -m).a" | tail -n 1)

program=$(
  OCELLI_INSTRUMENT=1 RUSTC_WORKSPACE_WRAPPER=$PWD/scripts/fuzz.sh cargo rustc --locked --test fuzz \
    --target-dir "$folder" --message-format=json-render-diagnostics -- --cfg fuzzing \
    -Clink-arg="${driver:?install libclang-rt-dev}" -Clink-arg=-lstdc++ |
    grep -o '"executable":"[^"]*/fuzz-[^"]*' | cut -d'"' -f4
)

mkdir -p "$folder/corpus/$OCELLI_FUZZ"
inputs=("$folder/corpus/$OCELLI_FUZZ")
[ -f "${1:-}" ] && inputs=()
exec "$program" -max_total_time=600 -max_len=400 -len_control=0 -timeout=30 -rss_limit_mb=2048 \
  -print_final_stats=1 -artifact_prefix="$folder/$OCELLI_FUZZ-" "$@" "${inputs[@]}"
