#!/usr/bin/env bash
# Checks the Python binding and its examples. mypy takes other packages' types from target/clients.
#
#   lint.sh PREFIX     as for the other bindings; this one needs nothing from it
set -euo pipefail
cd "$(dirname "$0")"

target=$PWD/../../target
"$target/linters/bin/ruff" check
"$target/linters/bin/ruff" format --check
shopt -s nullglob
"$target/linters/bin/mypy" --cache-dir=/dev/null --python-executable "$target/clients/bin/python" \
  src hatch_build.py ../../examples/*.py
