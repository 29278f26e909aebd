#!/usr/bin/env bash
# Tries `ocelli serve` with OpenAI's own client. It downloads SmolVLM-256M.
#
#   test_clients.sh [PYTEST_ARGUMENT...]
#
# It is left out unless target/clients is a virtual environment with tools/requirements/clients.txt,
# which fails only with OCELLI_ALL_SUITES=1. OCELLI_COMMAND names another build to test than the one
# that `cargo build` left.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x target/clients/bin/pytest ]; then
  echo "Left out: the clients' tests, which need tools/requirements/clients.txt in target/clients"
  [ "${OCELLI_ALL_SUITES:-}" = 1 ] || exit 0
  echo "OCELLI_ALL_SUITES=1 asks for them" >&2
  exit 1
fi

export OCELLI_COMMAND=${OCELLI_COMMAND:-${CARGO_TARGET_DIR:-target}/debug/ocelli}
target/clients/bin/pytest "$@"
