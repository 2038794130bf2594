#!/usr/bin/env bash
# Installs the wheel, the sdist and the committed tree, each into a clean environment outside the
# checkout, and runs the demo there.
set -euo pipefail
python=$(realpath -s "$1")
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m build --outdir "$work/dist" >"$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
cd "$work"
for package in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
  "$python" -m venv --clear venv
  venv/bin/pip install --quiet --no-cache-dir "$package"
  test -f venv/lib/*/site-packages/stridewise/py.typed
  venv/bin/stridewise demo >/dev/null
  echo "ok: $package"
done
