#!/usr/bin/env bash
# Compiles the C for macOS on arm64 and for Windows with MinGW, with warnings as errors, against
# those systems' own headers of Python and NumPy. Needs micromamba, and uv and ziglang in $PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
root=$PWD
out=$root/build/cross
version=3.13

# Arguments: the target's name for zig, for conda and for uv, then its folder of Python's headers.
compile_for() {
    local prefix=$out/$2
    if [ ! -d "$prefix/numpy" ]; then
        rm -rf "$prefix"
        CONDA_OVERRIDE_OSX=14 micromamba create --quiet --yes --prefix "$prefix" --platform "$2" \
            --channel conda-forge --no-deps "python=$version" "python_abi=$version=*_cp${version/./}"
        "$python" -m uv pip install --quiet --target "$prefix" --python-platform "$3" \
            --python-version $version --only-binary :all: numpy
    fi
    cd "$prefix" # for the object files
    find "$root/csrc" -name '*.c' -print0 | xargs -0 -n 1 -P 2 "$zig" cc -target "$1" -c \
        -std=c11 -O0 -g0 -fno-sanitize=all -Wall -Wextra -Werror -Wno-unused-command-line-argument \
        -I"$root/csrc" -isystem "$4" -isystem numpy/_core/include \
        -DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION -DNPY_TARGET_VERSION=NPY_2_0_API_VERSION
    cd "$root"
    echo "compiles for $1"
}

zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
compile_for aarch64-macos osx-arm64 aarch64-apple-darwin include/python$version
compile_for x86_64-windows-gnu win-64 x86_64-pc-windows-msvc include
