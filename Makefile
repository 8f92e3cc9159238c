# Every target sets up what it needs in $(VENV). Use CUDA=cuda12 with a CUDA 12 driver.
PYTHON ?= python3
VENV ?= .venv
CUDA ?= cuda13
BIN = $(VENV)/bin
NATIVE = setup.py $(wildcard cubepack/_native/*/*.pyx cubepack/_native/*/*.pxd csrc/*) cubepack/include/cubepack/cpu/abi.h

.PHONY: demo test test-interop test-wheel test-cupy13 sanitize bench lint clean
.PRECIOUS: $(VENV)/.extra-%

demo: $(VENV)/.built $(VENV)/.extra-$(CUDA)
	$(BIN)/python examples/heat.py

test: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8

test-interop: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test $(VENV)/.extra-interop $(VENV)/.extra-lint
	$(BIN)/python -m pytest -q tests/interop
	$(BIN)/mypy --strict examples

test-wheel: $(VENV)/.built
	scripts/check-wheel $(BIN)/python

test-cupy13: $(VENV)/.built $(VENV)/.extra-cuda13 $(VENV)/.extra-test
	$(BIN)/pip install -q --upgrade --no-deps --target $(VENV)/cupy13 'cupy-cuda13x<14' fastrlock
	PYTHONPATH=$(abspath $(VENV))/cupy13 $(BIN)/python -m pytest -q -n auto --maxprocesses 8 -k 'not cpu'

sanitize: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test
	scripts/sanitize $(BIN)/python

bench: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-bench
	$(BIN)/python -m benches $(BENCH)

lint: $(VENV)/.built $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint cubepack/_native/*/*.pyx cubepack/_native/*/*.pxd
	$(BIN)/mypy --strict cubepack
	$(BIN)/mypy --strict examples --exclude 'torch|dask'
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist tests/stubtest-allowlist.txt cubepack._native

clean:
	rm -rf build dist *.egg-info cubepack/_native/*/*.so $(VENV)/.built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/pip install -q 'setuptools>=70.1' 'Cython>=3.1' 'numpy>=2'
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@

# Reads the extra's list itself, since `pip install -e '.[extra]'` would compile the extension again.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install -q -r $@.txt
	touch $@
