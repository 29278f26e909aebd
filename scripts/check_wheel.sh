#!/usr/bin/env bash
# Installs the Python package in each way that a user may, outside the checkout and with empty caches
# of ocelli's own, and has SmolVLM-256M read the sample receipt. Two of the ways compile the crate, so
# this is not among the tests.
#
#   check_wheel.sh [WHEEL.whl | git | sdist]...     by default dist/*.whl, git and sdist
#
# `git` takes the last commit. PYTHON names the interpreter. The build's own variables apply, such as
# CARGO_TARGET_DIR and OCELLI_CARGO_PROFILE.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
url=file://$(git -C "$root" rev-parse --path-format=absolute --git-common-dir)
commit=$(git -C "$root" rev-parse HEAD)
model=HuggingFaceTB/SmolVLM-256M-Instruct
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Not the checkout's own: every copy of the crate gives its libraries the same names there.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target/from-source}")
export CARGO_TARGET_DIR PIP_DISABLE_PIP_VERSION_CHECK=1
unset LD_LIBRARY_PATH OCELLI_LIBRARY OCELLI_ONNXRUNTIME OCELLI_OPENVINO PYTHONPATH

fail() {
  echo "$*" >&2
  exit 1
}

install_from() {
  case $1 in
  *.whl) pip install --quiet --no-compile "$1[pydantic]" ;;
  git)
    pip install --quiet --no-compile --no-cache-dir pydantic \
      "git+$url@$commit#subdirectory=bindings/python"
    ;;
  sdist)
    pip install --quiet --no-compile --target builder build
    PYTHONPATH=builder python -m build --sdist --outdir . "$root/bindings/python" >/dev/null
    pip install --quiet --no-compile --no-cache-dir "$(echo ocelli-*.tar.gz)[pydantic]"
    ;;
  *) fail "$1 is not a wheel, git or sdist" ;;
  esac
}

# With neither Rust nor the system's pip in reach.
as_user() {
  PATH=$VIRTUAL_ENV/bin OCELLI_CACHE=$PWD/cache "$@"
}

read_the_receipt() {
  local expected="Receipt(shop='Maple Bakery', date=datetime.date(2025, 3, 14), total=13.8)"
  local said='{"shop":"MapleBakery","date":"2025-03-14","total":13.80}'
  cp "$root"/examples/receipt.{png,schema.json} .
  # shellcheck disable=SC2016
  sed -n '/^```python$/,/^```$/{/^```/!p}' "$root/bindings/python/README.md" >receipt.py

  as_user python receipt.py | tee value.txt
  grep -qF "$expected" value.txt || fail "That is not the receipt"
  as_user ocelli run "$model" "Read this receipt." --image receipt.png \
    --json-schema receipt.schema.json | tee said.txt
  [ "$(tr -d '[:space:]' <said.txt)" = "$said" ] || fail "That is not the receipt"
  as_user python -m ocelli serve --help >/dev/null
  as_user ocelli doctor | grep -F "library: $VIRTUAL_ENV/" || fail "No engine came with it"
  [ ! -e cache/engines ] || fail "It downloaded an engine of its own"
}

[ $# -gt 0 ] || set -- "$root"/dist/*.whl git sdist
for source in "$@"; do
  [[ $source != *.whl ]] || source=$(realpath -e "$source")
  (
    cd "$(mktemp -d -p "$scratch")"
    "${PYTHON:-python3}" -m venv environment
    # shellcheck source=/dev/null
    source environment/bin/activate
    install_from "$source"
    read_the_receipt
  )
  echo "$source passed"
done
