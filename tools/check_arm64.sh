#!/usr/bin/env bash
# Builds an arm64 wheel under emulation, installs it and runs tests on it. The arguments are a
# native Python that has javelina, a folder to work in, and then pytest's arguments.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1 root=$2
shift 2
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
packages=$root/lib/python$version/site-packages
export JAVELINA_OBJECTS=${JAVELINA_OBJECTS:-$PWD/build/kernels}

if [ ! -e "$root/bin/emulated" ]; then
    echo "== An arm64 Python, with the requirements"
    micromamba create --quiet --yes --platform linux-aarch64 -c conda-forge -p "$root" "python=$version"
    "$python" tools/requirements.py core build > "$root/requirements.txt"
    # The native Python writes the bytecode, which is the same.
    "$python" -m pip install --quiet --upgrade --target "$packages" --only-binary=:all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        -r "$root/requirements.txt" pytest pytest-timeout pytest-xdist pandas
    "$python" -m compileall -qq "$root/lib/python$version" || true
    # With this as its name, the interpreter starts its own subprocesses in the emulator too.
    printf '#!/bin/sh\nexec qemu-aarch64-static -L %s -cpu neoverse-n1 -0 "$0" %s "$@"\n' \
        /usr/aarch64-linux-gnu "$root/bin/python$version" > "$root/bin/emulated"
    chmod +x "$root/bin/emulated"
fi

echo "== The kernels, from a native compiler"
"$python" tools/cross_kernels.py "$JAVELINA_OBJECTS"
unset PYTHONPATH

echo "== The wheel"
rm -rf "$root/dist" "$packages"/javelina*
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" CFLAGS=-O1 JAVELINA_KERNELS=release \
    "$root/bin/emulated" setup.py --quiet bdist_wheel --dist-dir "$root/dist"
"$python" -m zipfile --extract "$root"/dist/*_aarch64.whl "$packages"
"$python" -m compileall -q "$packages/javelina"

echo "== The tests"
"$root/bin/emulated" -m javelina | tee "$root/demo.txt"
grep -Eq 'shipped for arm64, ([0-9]+) of \1 ' "$root/demo.txt"
"$root/bin/emulated" -m pytest --timeout=3600 "$@"
