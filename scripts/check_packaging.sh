#!/usr/bin/env bash
# Builds the last commit in each way that a user may get it, and runs the result. Each way compiles
# the crate again, so this is not among the tests.
#
#   check_packaging.sh [crate] [git] [fetch_content]
set -euo pipefail
cd "$(dirname "$0")/.."

root=$PWD
url=file://$(git rev-parse --path-format=absolute --git-common-dir)
commit=$(git rev-parse HEAD)
scratch=$(mktemp -d)
# Shared with the checkout, so that the dependencies are not compiled again. Every copy of the crate
# gives its libraries the same names there, so they must not stay for the checkout's next build.
target=${CARGO_TARGET_DIR:-$root/target}
trap 'cd "$root"; cargo clean --quiet --package ocelli --target-dir "$target"; rm -rf "$scratch"' EXIT
export CARGO_PROFILE_DEV_OPT_LEVEL=0

cargo_install() {
  cargo install --locked --debug --target-dir "$target" --root "$PWD" "$@"
  bin/ocelli run "$root/tests/fixtures/llama" Hello --regex yes | grep -x yes
  bin/ocelli serve --help >/dev/null
}

check_crate() {
  cargo package --locked --no-verify --manifest-path "$root/Cargo.toml" --target-dir "$PWD"
  tar -xzf package/ocelli-*.crate
  cargo_install --path ocelli-*/
}

check_git() {
  cargo_install --git "$url" --rev "$commit" ocelli
}

# This is also the library alone, without the command line, the server and the hub.
check_fetch_content() {
  cmake -S "$root/tests/installed/fetch_content" -B build -DOCELLI_URL="$url" \
    -DOCELLI_TAG="$commit" -DOCELLI_HUB=OFF -DOCELLI_CARGO_PROFILE=dev \
    -DOCELLI_CARGO_TARGET_DIR="$target"
  cmake --build build 2>&1 | tee log
  build/sample | grep would_return
  build/sample_static | grep would_return

  cmake --install build --prefix prefix
  [ ! -e prefix/bin ]
  if grep -E '^(axum|clap|rustls|tokio|ureq) ' prefix/share/doc/ocelli/licenses/rust/crates.txt; then exit 1; fi
  diff <(sed -n 's/.*native-static-libs: //p' log | xargs -n1 | sort -u) \
    <(sed -n 's/^Libs.private: //p' prefix/lib*/pkgconfig/ocelli.pc | xargs -n1 | sort -u)
}

[ $# -gt 0 ] || set -- crate git fetch_content
for check in "$@"; do
  mkdir "$scratch/$check"
  cd "$scratch/$check"
  "check_$check"
  echo "$check passed"
done
