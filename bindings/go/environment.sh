# shellcheck shell=bash
# Sourced by test.sh and lint.sh with PREFIX as $1: sets Go up to build against that installation.

prefix=$(cd "$1" && pwd)
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig:$prefix/lib64/pkgconfig"
export CGO_ENABLED=1 GOTOOLCHAIN=local GOPROXY=off GOWORK=off GOFLAGS=-buildvcs=false

# Some builds of Go name a compiler that does not come with them.
read -r compiler _ < <(go env CC)
command -v "$compiler" >/dev/null || export CC=cc
