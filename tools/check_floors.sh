#!/usr/bin/env bash
# Builds with the oldest releases that pyproject.toml and CMakeLists.txt allow, and runs some tests.
# Usage: check_floors.sh PYTHON TEST...
set -euo pipefail
venv=build/venv-floors
"$1" -m venv "$venv"
export PATH="$PWD/$venv/bin:$PATH"

python - >"$venv/floors.txt" <<'PYTHON'
import pathlib, re, tomllib

file = tomllib.loads(pathlib.Path("pyproject.toml").read_text())
project = file["project"]
declared = file["build-system"]["requires"] + project["dependencies"]
for requirement in declared + project["optional-dependencies"]["dask"]:
    print(requirement.replace(">=", "=="))
cmake = re.search(r"required\(VERSION ([\d.]+)", pathlib.Path("CMakeLists.txt").read_text())
print(f"cmake=={cmake[1]}.*")
PYTHON

pip install --quiet --requirement "$venv/floors.txt" ninja pytest pytest-xdist hypothesis
pip install --quiet --no-deps --no-build-isolation -Cbuild-dir=build/floors .
pytest -q -n 2 --dist worksteal "${@:2}"
