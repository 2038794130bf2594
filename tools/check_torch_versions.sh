#!/usr/bin/env bash
# Runs some tests on each of several releases of torch, each in an environment of its own.
# Usage: check_torch_versions.sh PYTHON "VERSION..." TEST...   The version "newest" is PyPI's latest.
set -euo pipefail
python=$1 versions=$2
shift 2

rm -rf build/wheel
"$python" -m pip wheel --quiet --no-deps --no-build-isolation -Cbuild-dir=build/native -w build/wheel .
failed=()
for version in $versions; do
  venv=build/venv-torch-$version
  torch=$([ "$version" = newest ] && echo torch || echo "torch==$version")
  "$python" -m venv "$venv"
  "$venv/bin/pip" install --quiet --upgrade "$torch"
  "$venv/bin/pip" install --quiet torch_geometric scipy einops expecttest pytest pytest-xdist hypothesis \
    build/wheel/*.whl
  "$venv/bin/pip" install --quiet --force-reinstall --no-deps build/wheel/*.whl
  "$venv/bin/python" -c 'import torch; print("torch", torch.__version__)'
  PATH="$PWD/$venv/bin:$PATH" pytest -q -n 2 --dist worksteal "$@" || failed+=("$version")
done
[ ${#failed[@]} = 0 ] || { echo "failed on torch ${failed[*]}"; exit 1; }
