# Each target makes the virtual environment that it needs, under build/.
PYTHON ?= python3
FUZZ_SECONDS ?= 1200
TORCH_VERSIONS ?= 2.9.1 2.11 2.13 2.14.1 newest

DEMO := build/venv-demo/bin
DEV := build/venv-dev/bin
# The wheels are for the Python that builds them, so each has its own environment.
WHEELS := build/venv-wheels-$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')/bin
ASAN := build/venv-asan/bin
# Many tests start a new Python, which would otherwise compile the editable install again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/$(DEV):$(PATH)

INSTALL := $(DEV)/pip install --quiet --no-deps --no-build-isolation -Ccmake.define.STRIDEWISE_WERROR=ON
CXX_FILES := $(shell find csrc tests -name '*.cpp' -o -name '*.h')
# Python is not built with the sanitizer, so its runtime has to be loaded first.
SANITIZED = PYTHONPATH=$(CURDIR)/build/asan/site PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(shell g++ -print-file-name=libasan.so) $(shell g++ -print-file-name=libstdc++.so)"
OP_TESTS := $(wildcard tests/api/test_*.py) tests/api/labels
KERNEL_TESTS := tests/native $(OP_TESTS) tests/api/aggregate/test_against_loops.py tests/api/aggregate/test_accuracy.py
# All that run with no framework.
CORE_TESTS := tests/native tests/api tests/tensor tests/backends/dask tests/compat tests/explain tests/cli
TORCH_TESTS := tests/accelerate tests/frameworks tests/primitives $(wildcard tests/backends/test_*.py) tests/compat \
	tests/api/aggregate/test_gradients.py tests/api/aggregate/test_defaults.py tests/explain tests/tensor

.PHONY: demo test install lint docs sanitize sanitize-short fuzz packages floors torch-versions compilers asan tsan \
	wheels test-windows test-windows-short test-arm

demo:
	$(PYTHON) -m venv $(dir $(DEMO))
	$(DEMO)/pip install --quiet .
	$(DEMO)/stridewise demo

test: lint
	$(DEV)/pytest -q -n 2 --dist worksteal -p tests.no_missing_peers

$(DEV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(dir $(DEV))
	$(DEV)/pip install --quiet --upgrade 'pip>=25.1'
	$(DEV)/pip install --quiet --no-compile --group dev
	touch $@

install: $(DEV)/.ready
	$(INSTALL) -Cbuild-dir=build/native --editable .

lint: install
	$(DEV)/ruff check
	$(DEV)/ruff format --check --quiet
	$(DEV)/mypy
	$(DEV)/lint-imports --no-cache
	$(DEV)/clang-format --dry-run --Werror $(CXX_FILES)

docs: install
	NO_MKDOCS_2_WARNING=1 $(DEV)/mkdocs build --strict --site-dir build/site

# An editable install comes before PYTHONPATH, so this environment borrows the other packages only.
asan: $(DEV)/.ready
	$(PYTHON) -m venv --without-pip $(dir $(ASAN))
	realpath $(DEV)/../lib/*/site-packages >$$(realpath $(ASAN)/../lib/*/site-packages)/dev.pth
	CXX=g++ $(INSTALL) --upgrade --target build/asan/site -Cbuild-dir=build/asan/native \
		-Cinstall.strip=false -Ccmake.define.STRIDEWISE_SANITIZE=address,undefined .

# Older ThreadSanitizers cannot cope with today's address randomisation, hence setarch.
tsan:
	mkdir -p build
	g++ -std=c++17 -O1 -g -fsanitize=thread -Icsrc tests/native/process/pool_stress.cpp csrc/pool.cpp csrc/cpus.cpp csrc/stack.cpp \
		csrc/interrupt.cpp csrc/system.cpp -o build/pool_stress
	setarch -R build/pool_stress

sanitize: asan tsan
	$(SANITIZED) $(ASAN)/python -m pytest -q -n 2 $(KERNEL_TESTS)

sanitize-short: asan tsan
	$(SANITIZED) $(ASAN)/python -m pytest -q -n 2 tests/native/test_against_loops.py tests/native/test_evaluate.py \
		$(OP_TESTS) tests/native/process/test_fuzz.py

fuzz: asan
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(SANITIZED) $(ASAN)/python -m pytest -q --capture=sys tests/native/process/test_fuzz.py

$(WHEELS)/.ready: pyproject.toml tools/build_backend.py
	$(PYTHON) -m venv $(dir $(WHEELS))
	$(WHEELS)/pip install --quiet --upgrade 'pip>=25.1'
	$(WHEELS)/pip install --quiet --group wheels $$(grep -o 'ziglang==[0-9.]*' tools/build_backend.py)
	touch $@

wheels: $(WHEELS)/.ready
	$(WHEELS)/python tools/targets.py build linux arm windows macos

test-windows: $(WHEELS)/.ready
	$(WHEELS)/python tools/targets.py test windows -q -n 2 --dist worksteal $(CORE_TESTS)

test-windows-short: $(WHEELS)/.ready
	$(WHEELS)/python tools/targets.py test windows -q -n 2 tests/native/test_against_loops.py \
		tests/native/process/test_interrupts.py tests/native/process/test_reuse.py tests/cli

test-arm: $(WHEELS)/.ready
	$(WHEELS)/python tools/targets.py test arm -q -n 2 --dist worksteal $(KERNEL_TESTS) --ignore tests/native/process

packages: $(DEV)/.ready
	tools/check_packages.sh $(DEV)/python

floors:
	tools/check_floors.sh $(PYTHON) $(CORE_TESTS)

torch-versions: $(DEV)/.ready
	tools/check_torch_versions.sh $(DEV)/python "$(TORCH_VERSIONS)" $(TORCH_TESTS)

compilers: $(DEV)/.ready
	tools/check_compilers.sh $(DEV)/python
