#!/usr/bin/env bash
# Installs the wheel in dist/, and then the last commit, in a clean environment outside the
# checkout. The argument is a Python that has pip.
set -euo pipefail

python=$1
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export NUMBA_CACHE_DIR=$scratch/kernels
unset PYTHONPATH

"$python" -m venv --without-pip clean
install() { "$python" -m pip --python clean/bin/python install --quiet --no-compile "$@"; }

echo "== The wheel runs the demo"
install "$project"/dist/*.whl
clean/bin/python -m javelina

echo "== The wheel keeps the contract, and its kernels agree with just-in-time ones"
"$python" "$project/tools/requirements.py" test > requirements.txt
install -r requirements.txt
(
    cd "$project"
    "$scratch/clean/bin/python" -m pytest --quiet -o python_files="test_* checks_wheel.py" \
        --ignore=tests/mpi --ignore=tests/spark -k "contract or test_shipped.py or checks_wheel"
)

echo "== A downstream package builds against the wheel"
cp -r "$project/examples/downstream" .
install setuptools Cython
install --no-build-isolation ./downstream
clean/bin/python -m scorecard

echo "== An install from a git URL runs the demo"
# Unoptimised extensions are quicker to build, and the demo cannot tell.
CFLAGS=-O0 install --force-reinstall --no-deps --no-cache-dir "git+file://$project"
clean/bin/python -m javelina
