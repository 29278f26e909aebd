#!/usr/bin/env bash
# Builds and installs ocelli for Windows (the MSVC target) with the oldest supported Rust, and uses
# it under Wine. It needs x86-64 Debian with a C compiler, pip, micromamba and these:
#
#   apt-get install --no-install-recommends cmake make clang lld llvm gcc-mingw-w64-x86-64-win32 wine wine64
#
#   test_wine.sh [CHECK...]
#
# The checks are those of tools/checks/wine.py; `csharp` needs .NET's SDK, as `dotnet` on the path.
# Everything is kept in OCELLI_WINE_FOLDER, or else in target/wine. Nothing is optimised.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/stage.sh

folder=$(realpath -m "${OCELLI_WINE_FOLDER:-target/wine}")
rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
tools=$folder/rust-${rust:?}
mingw=x86_64-w64-mingw32-gcc
export PATH=$tools/bin:$PATH LIB=$folder/lib LC_ALL=C.UTF-8
export WINEPREFIX=$folder/prefix WINEDEBUG=${WINEDEBUG:--all}
# Without the first two, Wine offers to download Mono and Gecko. The third writes to the user's menus.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
system=$WINEPREFIX/drive_c/windows/system32

for tool in cmake make clang lld-link llvm-{dlltool,lib,rc,readobj} $mingw wine micromamba; do
  command -v "$tool" >/dev/null || { echo "$tool is missing; see the top of $0" >&2; exit 1; }
done

from_conda() {
  CONDA_PKGS_DIRS=$folder/conda-packages micromamba create --quiet --yes --channel conda-forge --prefix "$@"
  rm -rf "$folder/conda-packages"
}

from_wheel() {
  local backend=$1 package=$2 version
  version=$(sed -n "/name: \"$package\"/{n;s/.*version: \"\(.*\)\",$/\1/p}" src/bin/ocelli/setup/wheels.rs)
  [ ! -d "$folder/wheels/$backend/$package-${version:?}.dist-info" ] || return 0
  rm -rf "$folder/wheels/$backend"
  python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile --no-deps \
    --only-binary=:all: --platform win_amd64 --python-version 3.12 \
    --target "$folder/wheels/$backend" "$package==$version"
}

stage "the tools"
[ -x "$tools/bin/cargo" ] ||
  from_conda "$tools" --no-deps {rust,rust-std-x86_64-{unknown-linux-gnu,pc-windows-msvc}}="$rust"
[ -f "$folder/vc/msvcp140.dll" ] || from_conda "$folder/vc" --no-deps --platform win-64 vc14_runtime=14.44
[ -f "$folder/python/python.exe" ] || from_conda "$folder/python" --no-pyc --platform win-64 python=3.12
[ -d "$folder/dotnet/dotnet" ] || from_conda "$folder/dotnet" --no-deps --platform win-64 dotnet-runtime=10
from_wheel onnx onnxruntime
from_wheel openvino openvino
[ -f "$system/ucrtbase.dll" ] || wineboot --init
$mingw -shared tests/wine/bcryptprimitives.c -o "$system/bcryptprimitives.dll"
# As Microsoft's installer of the Visual C++ runtime would.
cp "$folder"/vc/*.dll "$system"
WINEDLLOVERRIDES+=';concrt140,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n'

import_library() {
  { echo EXPORTS; llvm-readobj --coff-exports "$system/$2" | sed -n 's/^ *Name: \(\w\)/\1/p'; } >"$LIB/$1.def"
  llvm-dlltool -m i386:x86-64 -D "$2" -d "$LIB/$1.def" -l "$LIB/$1.lib"
}

stage "libraries in the place of Microsoft's SDK"
mkdir -p "$LIB"
for name in advapi32 bcrypt comdlg32 dbghelp gdi32 kernel32 ntdll ole32 oleaut32 shell32 user32 \
  userenv uuid winspool ws2_32; do
  ln -sf "$($mingw -print-file-name=lib$name.a)" "$LIB/$name.lib"
done
ln -sf "$($mingw -print-libgcc-file-name)" "$LIB/gcc.lib"
import_library ucrt ucrtbase.dll
import_library vcruntime vcruntime140.dll
clang --target=x86_64-pc-windows-msvc -c tests/wine/startup.c -o "$LIB/startup.obj"
llvm-lib "/out:$LIB/msvcrt.lib" "$LIB/startup.obj"
# These are asked for, and nothing is taken from them.
echo '!<arch>' | tee "$LIB/oldnames.lib" >"$LIB/legacy_stdio_definitions.lib"

stage "building and installing"
export CC_x86_64_pc_windows_msvc=$mingw AR_x86_64_pc_windows_msvc=llvm-lib
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER=lld-link
# No variable can set the level for dependencies.
cat >"$folder/cargo-unoptimised" <<'END'
#!/bin/sh
exec cargo --config profile.dev.opt-level=0 --config 'profile.dev.package."*".opt-level=0' "$@"
END
chmod +x "$folder/cargo-unoptimised"
# Under this name Clang takes the options of Microsoft's compiler, and CMake treats it as that.
ln -sf "$(command -v clang)" "$folder/clang-cl"
rm -rf "$folder"/{cmake,installed}
cmake -S . -B "$folder/cmake" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
  -DCMAKE_C_COMPILER="$folder/clang-cl" -DCMAKE_RC_COMPILER=llvm-rc \
  -DCMAKE_{EXE,SHARED}_LINKER_FLAGS=/MANIFEST:NO \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_TRY_COMPILE_CONFIGURATION=Release \
  -DOCELLI_RUST_TARGET=x86_64-pc-windows-msvc -DOCELLI_CARGO="$folder/cargo-unoptimised" \
  -DOCELLI_CARGO_PROFILE=dev -DOCELLI_CARGO_TARGET_DIR="$folder/cargo" \
  -DOCELLI_BUNDLE_ENGINES="onnx;openvino" -DOCELLI_WHEELS_DIR="$folder/wheels"
cmake --build "$folder/cmake"
cmake --install "$folder/cmake" --prefix "$folder/installed" >/dev/null

stage "using it"
python3 -m tools.checks.wine "$folder" "$@"

stage "all passed"
