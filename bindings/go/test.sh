#!/usr/bin/env bash
# Tests the Go binding against an installation, and writes WORK/answer.txt from a module in WORK.
#
#   test.sh PREFIX WORK
set -euo pipefail
[[ $# == 2 ]] || { echo "usage: $0 PREFIX WORK" >&2; exit 2; }
binding=$(cd "$(dirname "$0")" && pwd)
checkout=$(cd "$binding/../.." && pwd)
work=$(cd "$2" && pwd)
model=HuggingFaceTB/SmolVLM-256M-Instruct
# shellcheck source=/dev/null
source "$binding/environment.sh" "$1"

# Go's cache is blind to what pkg-config prints, but not to these flags.
CGO_LDFLAGS="-Wl,-rpath,$(pkg-config --variable=libdir ocelli)"
export CGO_LDFLAGS

# Everything is built with -race, so that the standard library is compiled once.
cd "$binding"
go test -race -count=1 -vet=off -timeout=5m ./...
go build -race -o "$work/receipt" ./examples/receipt
"$work/receipt" "$model" "$checkout/examples/receipt.png" | tee "$work/receipt.txt"
grep -q 'Date:2025-03-14 Total:13.8}' "$work/receipt.txt"

mkdir "$work/ask"
cp examples/ask/main.go "$work/ask"
cd "$work/ask"
go mod init ask
go mod edit -require=ocelli@v0.0.0 -replace=ocelli="$binding"
go build -race
./ask -max-image-tokens 64 -max-new-tokens 24 \
    "$model" "$checkout/tests/pictures/shapes.png" "What is in this picture?" >"$work/answer.txt"
