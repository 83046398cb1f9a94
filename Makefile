# Every target sets up what it needs, in .venv and build/. Only Python 3.11 or later and a C compiler must be there.
#
#   make demo       draws the Mandelbrot set, on the GPU if there is one
#   make test       the C tests, the Python tests and the installed C library
#   make upstream   Numba's own CUDA tests, run on Kernlet
#   make test-libraries   the GPU tests of five public libraries, run on Kernlet; LIBRARIES=--quick runs a sample
#   make test-toolkits   compiles and links for sm_70 to sm_120 with old and new CUDA toolkits, on a fake driver
#   make test-frameworks the operators' tests, on CPU builds of torch and JAX; it needs micromamba
#   make lint       formatters, linters, the type checker and the dependency check
#   make stubs      regenerates the type stubs, after a change to the builtins or to the public names
#   make sanitize   tests under AddressSanitizer, UndefinedBehaviorSanitizer and ThreadSanitizer; sanitize-gpu
#                   runs them under compute-sanitizer
#   make dist       an sdist, and manylinux wheels built from it; it needs micromamba. test-dist installs and tries
#                   them, and test-aarch64 runs a sample of the tests under emulation

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/make
JOBS ?= $(shell nproc)
CFLAGS ?= -O2
WHEEL_PYTHONS ?= 3.11 3.12 3.13 3.14 3.14t 3.15
WHEEL_ARCHITECTURES ?= x86_64 aarch64
# NVRTC must be no newer than the driver.
CUDA ?= $(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA Version: 12'),cu12,cu13)

export PATH := $(abspath $(VENV))/bin:$(PATH)
# Packages are installed without bytecode, since few of their modules are ever imported.
unexport PYTHONDONTWRITEBYTECODE
C_FILES = $(shell find include src tests bench examples -name '*.[ch]' 2>/dev/null)
COMPILED_FILES = $(shell find src -name '*.c')

.PHONY: build demo test test-c test-python test-compiler test-toolkits upstream sanitize sanitize-gpu lint dist
.PHONY: test-dist test-aarch64 stubs clean
.PHONY: test-frameworks run-framework-tests
.PHONY: test-libraries test-environment

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
	$(VENV)/bin/python -c 'import os, site; print(os.path.abspath("python"), file=open(site.getsitepackages()[0] + "/kernlet.pth", "w"))'

# Installs the dependencies and one extra of pyproject.toml, but not Kernlet, which is built in place.
$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -c 'import tomllib; p = tomllib.load(open("$<", "rb"))["project"]; print(*p["dependencies"], *p["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $@.txt
	mv $@.txt $@

# Only its test files are needed, so it stays off Python's path.
build/numba-cuda: | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --target $@ numba-cuda==0.30.4

# Only its public names are read.
build/numba-cuda-mlir: | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --target $@ \
		--python-version 3.12 numba-cuda-mlir==0.7.0

# On a GPU they need CuPy too.
build/libraries: tests/libraries/requirements.txt | $(VENV)/pyvenv.cfg
	rm -rf $@ $@.partial
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --target $@.partial -r $< \
		$(if $(wildcard /dev/nvidiactl),cupy-$(subst cu,cuda,$(CUDA))x==14.2.0)
	mv $@.partial $@

# The wheels of one CUDA version, such as 12.4. Only the tests that need them put them on Python's path.
build/toolkits/%: | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $@.partial \
		$(foreach name,cuda-nvrtc nvjitlink cuda-runtime,'nvidia-$(name)$(if $(filter 12.%,$*),-cu12)==$*.*')
	mv $@.partial $@

build: $(VENV)/has-build $(VENV)/has-$(CUDA)
	cmake -S . -B $(BUILD) -G Ninja -U '*Python_*' -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python" \
		-DKERNLET_LIBRARY=ON -DCMAKE_C_FLAGS="$(CFLAGS)" >/dev/null
	cmake --build $(BUILD) --parallel $(JOBS) -- --quiet

demo: build
	python examples/mandelbrot.py mandelbrot.png

test: test-c test-python

test-environment: $(VENV)/has-build $(VENV)/has-$(CUDA) $(VENV)/has-test

test-c: build
	cmake --build $(BUILD) --parallel $(JOBS) --target c_tests -- --quiet
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	bash tests/c/installed.sh $(BUILD)

test-python: build $(VENV)/has-test $(VENV)/has-test-peers $(VENV)/has-dask $(VENV)/has-mpi build/numba-cuda \
	build/numba-cuda-mlir
	python -m pytest -q -n $(JOBS) --durations=10

# The tests that depend on the version of CPython, or on its GIL: make test-compiler PYTHON=python3.14 VENV=.venv-3.14
test-compiler: build $(VENV)/has-test
	python -m pytest -q -n $(JOBS) -m "compiler$$(python -c 'import sys; print(" or threads" * ("t" in sys.abiflags))')"

test-toolkits: build $(VENV)/has-test $(addprefix build/toolkits/,12.0 12.4 13.5)
	python -m pytest -q -n $(JOBS) tests/hardware/toolkits

# PyPI has only CUDA builds of torch, which take gigabytes.
build/torch/installed:
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		python=3.12 'pytorch=2.10.0=cpu_generic*'
	touch $@

test-frameworks: build/torch/installed
	KERNLET_DEVICE=cpu $(MAKE) run-framework-tests PYTHON=build/torch/bin/python VENV=.venv-frameworks \
		VENV_OPTIONS=--system-site-packages

run-framework-tests: build $(VENV)/has-test $(VENV)/has-test-frameworks
	python -c 'import jax, matplotlib, torch'
	python -m pytest -q -n $(JOBS) tests/frameworks

upstream: build $(VENV)/has-test-peers build/numba-cuda
	python tests/upstream/run.py --jobs $(JOBS)

# LIBRARIES are arguments for the runner: all the libraries, if there are none.
test-libraries: build $(VENV)/has-test $(VENV)/has-test-peers $(VENV)/has-dask build/libraries
	python tests/libraries/run.py $(LIBRARIES)

# TESTS are arguments for pytest: all the tests, if there are none.
sanitize: test-environment
	CFLAGS="$(CFLAGS)" bash tests/sanitize.sh -n $(JOBS) $(TESTS)

sanitize-gpu: build $(VENV)/has-test
	bash tests/sanitize_gpu.sh

stubs: build
	python .ci/generate_stubs.py

lint: build $(VENV)/has-lint
	ruff format --check --quiet
	ruff check --quiet
	mypy
	mypy --strict --config-file= --cache-dir=build/mypy-program tests/package/typed/program.py
	python .ci/check_dependencies.py
	@clang-format --dry-run --Werror $(C_FILES)
	@echo $(COMPILED_FILES) | xargs -n 4 -P $(JOBS) clang-tidy --quiet -p $(BUILD) 2>&1 | { ! grep -v 'warnings\? generated'; }

dist: $(VENV)/has-build $(VENV)/has-dist
	rm -rf dist
	python -m build --sdist >/dev/null
	bash cmake/build_wheels.sh "$(WHEEL_ARCHITECTURES)" "$(WHEEL_PYTHONS)"

test-aarch64: dist
	bash tests/aarch64.sh $(TESTS)

test-dist: dist
	bash tests/installation.sh

clean:
	rm -rf build dist .venv .venv-* python/kernlet/*.so python/kernlet/_build_worker
