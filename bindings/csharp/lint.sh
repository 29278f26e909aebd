#!/usr/bin/env bash
# Checks the formatting. The analysers run in the build, where a warning is an error.
#
#   lint.sh PREFIX     as for the other bindings; this one needs nothing from it

set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# shellcheck source=/dev/null
source "$(dirname "$0")/environment.sh" "$work"

OcelliFromSource=true dotnet format Ocelli.slnx --verify-no-changes
