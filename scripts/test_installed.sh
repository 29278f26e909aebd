#!/usr/bin/env bash
# Installs ocelli with CMake, moves it out of the checkout, and uses it there as a user would.
#
#   test_installed.sh [SUITE...]
#
# A suite whose tools are missing is left out, which fails only with OCELLI_ALL_SUITES=1.
# OCELLI_PROFILE=release tests that build instead of the one that `cargo build` left.

# pkg-config's flags are meant to be split.
# shellcheck disable=SC2046
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/stage.sh

root=$PWD
model=HuggingFaceTB/SmolVLM-256M-Instruct
picture=$root/tests/pictures/shapes.png
cargo_settings=(
  -DOCELLI_CARGO_PROFILE="${OCELLI_PROFILE:-dev}"
  -DOCELLI_CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$root/target}"
)

fail() {
  echo "$*" >&2
  exit 1
}

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$scratch/log" 2>&1 || fail "$(cat "$scratch/log")"
}

json_field() {
  python3 -c "import json, sys; sys.stdout.write(str(json.load(sys.stdin)$1))"
}

same_answer() {
  cmp "$scratch/answer.txt" answer.txt || fail "It answered: $(cat answer.txt)"
}

install_and_move() {
  local prefix=$scratch/first
  # Options that an earlier run or the user set there must not count.
  rm -f target/cmake/CMakeCache.txt
  cmake -S . -B target/cmake "${cargo_settings[@]}"
  cmake -S . -B target/cmake -DOCELLI_BUNDLE_ENGINES="onnx;openvino"
  cmake --build target/cmake
  cmake --install target/cmake --prefix "$prefix"
  mv "$prefix" "$scratch/moved"
}

suite_header() {
  local flags=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-qual -Werror -fsyntax-only)
  echo '#include <ocelli.h>' >header.c
  for standard in c99 c11 c2x; do
    cc -std=$standard "${flags[@]}" -Wstrict-prototypes -I"$prefix/include" header.c
  done
  for standard in c++11 c++17 c++20; do
    c++ -std=$standard "${flags[@]}" -Wold-style-cast -I"$prefix/include" -x c++ header.c
  done
}

suite_files() {
  if grep -rIlF -e "$root" -e "$scratch" "$prefix"; then fail "These name where they came from"; fi
  local crates=$prefix/share/doc/ocelli/licenses/rust/crates.txt
  grep -A4 '^llguidance ' "$crates" | grep -q '^--- LICENSE' || fail "A crate's licence is missing"
  quietly "$prefix/bin/ocelli" serve --help
  cc "$root/tests/installed/unload.c" -ldl -o unload
  ./unload "$prefix/lib/libocelli.so" || fail "dlclose unmapped the library"
}

survives_a_panic() {
  cc "$root/tests/installed/panic.c" $(pkg-config --cflags --libs "$1") -Wl,-rpath,"$prefix/lib" -o panic
  ./panic || fail "A panic did not become an error"
}

suite_shared() {
  cp "$root/tests/installed/answer.c" .
  export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
  cc answer.c $(pkg-config --cflags --libs ocelli) -Wl,-rpath,"$prefix/lib" -o answer
  ./answer "$model" "$picture" >answer.txt
  same_answer
  survives_a_panic ocelli
  [ "ocelli $(pkg-config --modversion ocelli)" = "$("$prefix/bin/ocelli" --version)" ]
}

suite_static() {
  cp "$root/tests/installed/answer.c" .
  export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
  cc answer.c $(pkg-config --cflags --libs ocelli-static) -o answer
  OCELLI_ONNXRUNTIME=$(pkg-config --variable=enginesdir ocelli) ./answer "$model" "$picture" >answer.txt
  same_answer
  survives_a_panic ocelli-static
  if nm -u answer | grep ' ocelli_'; then fail "It took the shared library"; fi
  if nm -g --defined-only "$prefix/lib/libocelli.a" | grep ' ' | grep -v ' ocelli_'; then
    fail "These names are not ours"
  fi

  local needed listed
  quietly rustc --edition=2024 --crate-type=staticlib --print=native-static-libs=needed.txt \
    "$root/tests/installed/neighbour.rs"
  needed="-locelli $(xargs <needed.txt)"
  listed=$(pkg-config --static --libs-only-l ocelli | xargs)
  [ "$listed" = "$needed" ] || fail "ocelli.pc lists $listed, and rustc $needed"
  # Without the compiler's own libraries, this shows that the crates need no more than those.
  cc "$root/tests/installed/neighbour.c" libneighbour.a -nodefaultlibs \
    $(pkg-config --cflags --libs ocelli-static) -o neighbour
  ./neighbour
}

suite_find_package() {
  cp -al "$prefix" "with a space"
  quietly cmake -S "$root/tests/installed/find_package" -B build \
    -DCMAKE_PREFIX_PATH="$PWD/with a space"
  quietly cmake --build build
  build/answer "$model" "$picture" >answer.txt
  same_answer
  build/sample | grep -q would_return
}

# From this checkout, so that Cargo has nothing to compile. check_packaging.sh fetches a URL.
suite_fetch_content() {
  quietly cmake -S "$root/tests/installed/fetch_content" -B build "${cargo_settings[@]}" \
    -DFETCHCONTENT_SOURCE_DIR_OCELLI="$root" -DOCELLI_URL=unused -DOCELLI_TAG=unused -DOCELLI_CLI=ON
  quietly cmake --build build --target sample sample_static
  build/sample | grep -q would_return
  build/sample_static | grep -q would_return
}

suite_frozen() {
  local frozen=$root/abi/1 fixture=$root/tests/fixtures/idefics3
  cc -std=c99 -I"$frozen" "$frozen/program.c" -L"$prefix/lib" -locelli -Wl,-rpath,"$prefix/lib" -o program
  diff <(grep -v '^//' "$frozen/ocelli.h" | grep -oE 'ocelli_\w+\(' | tr -d '(' | sort) \
    <(nm -u program | grep -oE 'ocelli_\w+' | sort)
  OCELLI_CACHE=$PWD/cache ./program "$fixture" "$picture" "$fixture/tokenizer.json" prepared
  # Its source must also compile against today's header.
  cc -std=c99 -Wall -Wextra -Werror -fsyntax-only -I"$prefix/include" "$frozen/program.c"
}

suite_abi() {
  cd "$root"
  python3 -m tools.checks.abi target/cmake/libocelli.so --self-test
}

suite_archive() {
  local folder=$PWD fixture=$root/tests/fixtures/llama question
  cd "$root"
  cpack --config target/cmake/CPackConfig.cmake -B "$folder"
  cd "$folder"
  # CPack's staging folder is a whole installation, and the archive once more.
  rm -r _CPack_Packages
  mkdir unpacked
  tar -xzf ocelli-*.tar.gz -C unpacked --strip-components=1
  rm ocelli-*.tar.gz
  for file in LICENSE licenses/{onnxruntime/LICENSE,openvino/LICENSE,rust/crates.txt}; do
    [ -s "unpacked/share/doc/ocelli/$file" ] || fail "The archive lacks $file"
  done
  question=$(json_field '[0]["messages"][0]["content"][0]["text"]' <"$fixture/expected.json")
  json_field '[0]["token_ids"]' <"$fixture/expected.json" >expected
  for backend in onnx openvino; do
    env -i PATH=/none OCELLI_CACHE="$PWD/cache" unpacked/bin/ocelli run "$fixture" "$question" \
      --backend $backend --precision f32 --max-new-tokens 12 --json |
      json_field '["token_ids"]' | cmp expected -
  done
  [ ! -e cache/engines ] || fail "It did not use the bundled engines"
}

suite_binding() {
  "$root/bindings/$1/test.sh" "$prefix" "$PWD"
  same_answer
}

tools_for() {
  case $1 in
  files | frozen | fetch_content | archive) ;;
  header | find_package | cpp) echo c++ ;;
  shared | static) echo pkg-config ;;
  abi) echo abidw abidiff ;;
  go) echo go pkg-config ;;
  csharp) echo dotnet ;;
  python) echo target/clients/bin/hatchling strip ;;
  *) fail "There is no suite $1" ;;
  esac
}

[ $# -gt 0 ] ||
  set -- header files shared static find_package fetch_content frozen abi archive cpp go csharp python
suites=() left_out=()
for suite in "$@"; do
  tools=$(tools_for "$suite")
  missing=
  [ "$(uname)" = Linux ] || missing=" Linux"
  for tool in cmake make $tools; do
    command -v "$tool" >/dev/null || missing+=" $tool"
  done
  if [ -z "$missing" ]; then suites+=("$suite"); else left_out+=("$suite, which needs$missing"); fi
done

if [ ${#suites[@]} -gt 0 ]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  prefix=$scratch/moved
  # What is tested must come from the prefix, and from nowhere else.
  unset LD_LIBRARY_PATH OCELLI_ONNXRUNTIME OCELLI_OPENVINO
  install_and_move >/dev/null
  "$prefix/bin/ocelli" run "$model" "What is in this picture?" --image "$picture" \
    --max-image-tokens 64 --max-new-tokens 24 --json | json_field '["text"]' >"$scratch/answer.txt"
  [ -s "$scratch/answer.txt" ] || fail "The installed command gave no answer"
  echo "installed in $SECONDS s; the answer is:$(cat "$scratch/answer.txt")"

  for suite in "${suites[@]}"; do
    stage "suite $suite"
    start=$SECONDS
    mkdir "$scratch/$suite"
    (
      cd "$scratch/$suite"
      case $suite in
      cpp | go | csharp | python) suite_binding "$suite" ;;
      *) "suite_$suite" ;;
      esac
    )
    rm -rf "${scratch:?}/$suite"
    echo "suite $suite passed in $((SECONDS - start)) s"
  done
fi

if [ ${#left_out[@]} -gt 0 ]; then
  printf 'Left out: %s\n' "${left_out[@]}"
  [ "${OCELLI_ALL_SUITES:-}" != 1 ] || fail "OCELLI_ALL_SUITES=1 asks for all of them"
fi
