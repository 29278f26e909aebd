#!/usr/bin/env bash
# Builds a wheel of what `cargo build` left, installs it, and tests that. Writes WORK/answer.txt.
#
#   test.sh PREFIX WORK [PYTEST_ARGUMENT...]     the wheel needs nothing from PREFIX
#
# It needs tools/requirements/python.txt in the virtual environment target/clients.
set -euo pipefail
[[ $# -ge 2 ]] || { echo "usage: $0 PREFIX WORK [PYTEST_ARGUMENT...]" >&2; exit 2; }
binding=$(cd "$(dirname "$0")" && pwd)
checkout=$(cd "$binding/../.." && pwd)
work=$(cd "$2" && pwd)
shared=$checkout/target/clients/bin/python
python=$work/environment/bin/python

packages_of() {
  "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
}

cd "$binding"
OCELLI_CARGO_PROFILE=${OCELLI_PROFILE:-dev} "$shared" -B -m hatchling build --target wheel \
  --directory "$work"

# The new environment sees the shared one, which must already have what the wheel depends on.
"$shared" -m venv --without-pip "$work/environment"
packages_of "$shared" >"$(packages_of "$python")/shared.pth"
"$python" -m pip install --quiet --disable-pip-version-check --no-index "$work"/ocelli-*.whl

# From here on, only wheels can supply the library and ONNX Runtime.
unset LD_LIBRARY_PATH OCELLI_LIBRARY OCELLI_ONNXRUNTIME OCELLI_OPENVINO PYTHONPATH
export PATH=$work/environment/bin:$PATH
"$python" -m pytest "${@:3}"

cd "$work"
"$python" - "$checkout/tests/pictures/shapes.png" >answer.txt <<'PYTHON'
import sys

import ocelli

model = ocelli.Model("HuggingFaceTB/SmolVLM-256M-Instruct")
answer = model.generate(
    "What is in this picture?", images=[sys.argv[1]], max_image_tokens=64, max_new_tokens=24
)
sys.stdout.write(answer.text)
PYTHON
