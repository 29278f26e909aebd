#!/usr/bin/env bash
# Packs the binding, then runs the tests and the example on that package. Writes WORK/answer.txt.
#
#   test.sh PREFIX WORK     an installation with ONNX Runtime bundled, and an empty folder

set -euo pipefail

prefix=$(cd "${1:?usage: test.sh PREFIX WORK}" && pwd -P)
work=$(cd "${2:?usage: test.sh PREFIX WORK}" && pwd -P)
checkout=$(cd "$(dirname "$0")/../.." && pwd -P)
feed=$work/feed

# shellcheck source=/dev/null
source "$checkout/bindings/csharp/environment.sh" "$work"

dotnet pack Ocelli -p:OcelliPrefix="$prefix" --output "$feed"
dotnet build Tests --source "$feed" --output "$work/tests" &
dotnet build Example --source "$feed" --output "$work/example"
wait $!

# From here on, only the package can supply the library and the engine.
unset LD_LIBRARY_PATH OCELLI_ONNXRUNTIME OCELLI_OPENVINO
cd "$checkout"

# An empty cache has no engines, and no graphs that would spare a load its progress.
OCELLI_CACHE=$work/cache dotnet "$work/tests/Tests.dll" tiny "$work"
dotnet "$work/tests/Tests.dll" real "$work"

"$work/example/Example" HuggingFaceTB/SmolVLM-256M-Instruct examples/receipt.png | tee "$work/receipt.txt"
grep -q ': 13.80 on 2025-03-14$' "$work/receipt.txt"
