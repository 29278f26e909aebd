#!/usr/bin/env bash
# Checks the C++ header, its tests and its example.
#
#   lint.sh PREFIX
set -euo pipefail
prefix=$(realpath "$1")
cd "$(dirname "$0")/../.."

linters=target/linters/bin
"$linters/clang-format" --dry-run --Werror include/ocelli.hpp include/ocelli/*.hpp \
  bindings/cpp/*.[ch]pp examples/*.cpp
# The checkout's header is the one to check, so it comes before the installed one.
"$linters/clang-tidy" --quiet --config-file=bindings/cpp/.clang-tidy \
  bindings/cpp/*.cpp examples/*.cpp -- -std=c++17 -Iinclude -I"$prefix/include" \
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion
