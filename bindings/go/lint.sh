#!/usr/bin/env bash
# Checks the Go binding with gofmt and go vet.
#
#   lint.sh PREFIX
set -euo pipefail
[[ $# == 1 ]] || { echo "usage: $0 PREFIX" >&2; exit 2; }
binding=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=/dev/null
source "$binding/environment.sh" "$1"
cd "$binding"

changes=$(gofmt -s -l .)
if [[ -n $changes ]]; then
    echo "run gofmt -s -w on: $changes" >&2
    exit 1
fi
go vet ./...
