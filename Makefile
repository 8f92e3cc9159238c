# Every target sets up what it needs in $(VENV). Use CUDA=cuda12 with a CUDA 12 driver.
# TESTS takes more arguments for pytest, as in `make test TESTS='-k overlap'`.
PYTHON ?= python3
VENV ?= .venv
CUDA ?= cuda13
BIN = $(VENV)/bin
DIST = build/dist
INSTALL = -m pip install -q
PYTEST = -m pytest -q -n auto --maxprocesses 8
CYTHON = $(wildcard cubepack/_native/*/*.pyx cubepack/_native/*/*.pxd)
NATIVE = setup.py pyproject.toml $(CYTHON) $(shell find csrc -type f) $(shell find cubepack/include -name '*abi.h')
PACKAGE = $(shell find cubepack -type f ! -name '*.so' ! -path '*__pycache__*')
NVCC = $(if $(filter cuda13,$(CUDA)),$(VENV)/.extra-nvcc13)
CORRECT_KERNELS = $(foreach name,cooperation conv block_collectives,tests/test_$(name).py) tests/raw/test_programs.py \
	tests/source/test_collectives.py tests/source/test_model_kernels.py tests/cpu_runtime/test_warps.py

# The requirements at a place in pyproject.toml. Asking pip for '.[extra]' would compile the extension again.
listed = $(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))$(1), sep="\n")'

.PHONY: demo test test-slow test-interop test-kernels test-wheel sanitize bench lint clean
.PRECIOUS: $(VENV)/.extra-% $(VENV)-%/.installed $(VENV)-torch-%/.has-torch

demo: $(VENV)/.built $(VENV)/.extra-$(CUDA)
	$(BIN)/python examples/heat.py

test: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test
	CUBEPACK_TEST_STACK=$(CUDA:cuda%=%) $(BIN)/python $(PYTEST) -m 'not slow' $(TESTS)

test-slow: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test $(NVCC)
	CUBEPACK_TEST_STACK=$(CUDA:cuda%=%) $(BIN)/python $(PYTEST) -m slow $(TESTS)

test-interop: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test $(NVCC) $(VENV)/.extra-interop $(VENV)/.extra-lint
	$(BIN)/python -m pytest -q tests/interop $(TESTS)
	$(BIN)/mypy --strict examples

# torch's tests on a release from .ci/torch, as in `make test-torch-oldest`. There is no CuPy beside it.
test-torch-%: $(VENV)-torch-%/.has-torch $(VENV)/.built
	PYTHONPATH="$(CURDIR)" $(<D)/bin/python -m pytest -q tests/interop/test_torch*.py $(TESTS)

# The CUDA half of the suite on one of .ci/stacks, as in `make test-stack-12.6`.
test-stack-%: $(VENV)-%/.installed
	CUBEPACK_TEST_STACK=$* PYTHONPATH="$(CURDIR)" $(WITH) \
		$(<D)/bin/python $(PYTEST) -m 'not cpu' $(TESTS)

# CuPy 13 does not look among the wheels for the NVRTC that its own kernels need.
test-stack-12.6: WITH = LD_LIBRARY_PATH="$$(realpath $(<D)/lib/*/site-packages/nvidia/cuda_nvrtc/lib)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"

# Kernels of the suite under cubepack's own sanitizer, which must find nothing in them.
test-kernels: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test
	CUBEPACK_SANITIZE=1 $(BIN)/python $(PYTEST) -m cpu $(CORRECT_KERNELS) -k 'not aligned_after_one' $(TESTS)

test-wheel: $(VENV)/.built $(DIST)/.built
	scripts/check-wheel $(BIN)/python $(DIST)

sanitize: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-test
	scripts/sanitize $(BIN)/python $(TESTS)

bench: $(VENV)/.built $(VENV)/.extra-$(CUDA) $(VENV)/.extra-bench
	$(BIN)/python -m benches $(BENCH)

lint: $(VENV)/.built $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy --strict cubepack
	$(BIN)/mypy --strict examples --exclude 'torch|dask|extension'
	$(BIN)/mypy --strict --scripts-are-modules scripts/check-gpu scripts/migrate-bundle
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist tests/stubtest-allowlist.txt cubepack._native

clean:
	rm -rf build dist *.egg-info cubepack/_native/*/*.so $(VENV)/.built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	{ $(call listed,["build-system"]["requires"]) && $(call listed,["project"]["dependencies"]); } > $@.txt
	$(BIN)/python $(INSTALL) build -r $@.txt
	touch $@

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(call listed,["project"]["optional-dependencies"]["$*"]) > $@.txt
	$(BIN)/python $(INSTALL) -r $@.txt
	touch $@

# The sdist, and from it the wheel. An old egg-info would put its own list of files into the sdist.
$(DIST)/.built: $(VENV)/.base $(NATIVE) $(PACKAGE) MANIFEST.in README.md
	rm -rf $(DIST) *.egg-info && mkdir -p $(DIST)
	$(BIN)/python -m build --no-isolation --outdir $(DIST) > $(DIST)/build.log 2>&1 || { tail -n 100 $(DIST)/build.log; exit 1; }
	touch $@

# Every environment runs the checkout's Python code with the wheel's extension, so only native changes rebuild.
$(VENV)/.built: $(VENV)/.base $(NATIVE)
	$(MAKE) $(DIST)/.built
	rm -f cubepack/_native/*/*.so
	$(BIN)/python -m zipfile -e $(DIST)/*.whl $(DIST)/unpacked
	cd $(DIST)/unpacked && cp --parents cubepack/_native/*/*.so "$(CURDIR)"
	pwd > "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/cubepack.pth"
	touch $@

$(VENV)-torch-%/.has-torch: .ci/torch/%.txt $(VENV)/.base
	$(BIN)/python -m venv $(@D)
	$(call listed,["project"]["dependencies"]) > $@.txt
	$(@D)/bin/python $(INSTALL) -r $< -r $@.txt pytest
	touch $@

# One request for the wheel's extra and torch's pins, which fails if they do not resolve together.
$(VENV)-%/.installed: .ci/stacks/%.txt $(VENV)/.built
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/python $(INSTALL) -r $< "$$(echo $(DIST)/*.whl)[cuda$(firstword $(subst ., ,$*)),test]"
	$(if $(wildcard .ci/stacks/$*-headers.txt),$(@D)/bin/python $(INSTALL) --no-deps -r .ci/stacks/$*-headers.txt)
	touch $@
