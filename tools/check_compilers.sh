#!/usr/bin/env bash
# Compiles the C++ with Clang and for aarch64, warnings as errors. `make test` covers GCC.
# On Debian: apt-get install clang g++-aarch64-linux-gnu
set -euo pipefail
read -r -a includes < <("$1" -c "
import nanobind, numpy, sysconfig
for folder in nanobind.include_dir(), numpy.get_include(), sysconfig.get_path('include'):
    print('-isystem', folder, end=' ')
print()")

for compiler in "clang++" "clang++ -mavx2 -mf16c" "aarch64-linux-gnu-g++"; do
  # shellcheck disable=SC2086
  find csrc -name '*.cpp' -print0 | xargs -0 -n 1 -P "$(nproc)" $compiler -std=c++17 -O2 -Wall -Wextra \
    -Werror -ffp-contract=off -DSTRIDEWISE_MODULE=_baseline -Icsrc "${includes[@]}" -o /dev/null -c
  echo "ok: $compiler"
done
