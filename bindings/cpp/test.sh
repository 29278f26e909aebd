#!/usr/bin/env bash
# Builds the C++ tests and the example against an installation, and runs them.
#
#   test.sh PREFIX WORK     leaves the real model's answer in WORK/answer.txt
set -euo pipefail
prefix=$(realpath "$1")
work=$(realpath "$2")
cd "$(dirname "$0")/../.."

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name ocelli.pc -print -quit)")
export PKG_CONFIG_PATH
read -ra includes < <(pkg-config --cflags ocelli)
read -ra libraries < <(pkg-config --libs ocelli)
libraries+=("-Wl,-rpath,$(pkg-config --variable=libdir ocelli)")

compile() {
  "${CXX:-c++}" -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wcast-qual \
    -Wold-style-cast -Wzero-as-null-pointer-constant -Wundef -Werror "${includes[@]}" "$@"
}

tiny_models() {
  compile -std=c++17 -fsyntax-only bindings/cpp/types.cpp
  compile -std=c++20 -fsyntax-only bindings/cpp/types.cpp
  # tests/programs/c_program.rs says why OpenVINO needs this library and these variables here.
  "${CC:-cc}" -shared -fPIC tests/programs/tbb_malloc.c -Wl,-soname,libtbbmalloc.so.2 \
    -o "$work/libtbbmalloc.so.2"
  export TBB_ENABLE_SANITIZERS=1 ASAN_OPTIONS=detect_leaks=1:intercept_tls_get_addr=0
  export LSAN_OPTIONS=suppressions=tests/programs/openvino.supp:print_suppressions=0
  compile -std=c++17 -fsanitize=address,undefined -fno-sanitize-recover=all -pthread \
    bindings/cpp/tiny.cpp "${libraries[@]}" -Wl,--no-as-needed "$work/libtbbmalloc.so.2" \
    "-Wl,-rpath,$work" -o "$work/tiny"
  for backend in onnx openvino; do
    mkdir "$work/$backend"
    "$work/tiny" "$backend" "$work/$backend"
  done
  compile -std=c++17 bindings/cpp/tools.cpp "${libraries[@]}" -o "$work/tools"
  "$work/tools" "$work/thinker"
}

real_model() {
  compile -std=c++20 bindings/cpp/real.cpp "${libraries[@]}" -o "$work/real"
  compile -std=c++17 examples/camera.cpp "${libraries[@]}" -o "$work/camera"
  "$work/real" "$work/answer.txt"
  "$work/camera" | diff - <(printf '%s\n' 'red circle' 'the ball is in view')
}

tiny_models &
tiny=$!
# Nothing may still be writing into WORK when this ends.
trap wait EXIT
real_model
wait "$tiny"
echo "C++: all tests passed"
