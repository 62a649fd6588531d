# Every target sets up what it needs in a virtual environment. `make` lists the targets.

# Packages are installed uncompiled, which is quicker as long as Python may cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
VENV ?= .venv
# More extras to install, such as "mpi spark". Without them their benchmarks skip.
EXTRAS ?=
# For test-newest: scikit-learn's newest release may need a later Python than ours.
NEWEST_PYTHON ?= $(PYTHON)
# Passed to pytest, such as "tests/io -x", or "--full" for the benchmarks.
ARGS ?=
# For fuzz: how long each format is tried.
FUZZ_SECONDS ?= 600
# For dist: which kernels the wheel carries. See JAVELINA_KERNELS in docs/install.md.
DIST_KERNELS ?= release
# Every build from this checkout shares its compiled kernels.
export JAVELINA_OBJECTS ?= $(CURDIR)/build/kernels

BIN := $(abspath $(VENV))/bin
LOWEST := $(abspath $(VENV))-lowest
NEWEST := $(abspath $(VENV))-newest
SANITIZED := $(abspath $(VENV))-sanitized
PIP_INSTALL := -m pip install --quiet --no-compile
PYTEST := -m pytest -n 2 --dist loadgroup $(ARGS)
LOCAL_TESTS := $(PYTEST) --ignore=tests/mpi --ignore=tests/spark
SIGNATURES := kernels/javelina/runtime/compiler/signatures.txt
BUILT := $(VENV)/built
TESTABLE := $(BUILT) $(addprefix $(VENV)/has-,test $(EXTRAS))

# $(call install,environment,arguments of tools/requirements.py)
install = $(PYTHON) tools/requirements.py $(2) > $(1)/requirements.txt \
	&& $(1)/bin/python $(PIP_INSTALL) -r $(1)/requirements.txt

.PHONY: help setup signatures demo test bench bench-tiny lint docs dist test-package test-lowest \
	test-clusters test-newest test-sklearn test-spark35 test-avx2 test-generic test-bounds test-sanitized fuzz \
	release-check clean
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 16

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(call install,$(VENV),core $*)
	@touch $@

$(BUILT): $(VENV)/has-build setup.py $(wildcard pyext/*) $(SIGNATURES)
	$(BIN)/python $(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

setup: $(TESTABLE) ## Install the package in editable mode, with what the tests need

signatures: $(TESTABLE) ## Rewrite the list of signatures that are compiled at build time
	$(BIN)/python -m tests.shipping.declare

demo: $(BUILT) ## Run each family on real data
	$(BIN)/python -m javelina

test: $(TESTABLE) ## Run the tests of one machine; JAVELINA_DATA adds those on the real data sets
	$(BIN)/python $(LOCAL_TESTS)

test-clusters: $(TESTABLE) $(VENV)/has-mpi $(VENV)/has-spark ## Run the tests of MPI and Spark, which need MPICH and Java
	$(BIN)/python $(PYTEST) tests/spark tests/mpi

# enstop's own requirements are large, and the two modules that we time need none of them.
bench: $(TESTABLE) $(VENV)/has-bench ## Time javelina and its peers, and print the ratios
	$(BIN)/python $(PIP_INSTALL) --no-deps enstop
	$(BIN)/python -m pytest -o testpaths=bench --timeout=0 --benchmark-max-time=0.1 $(ARGS)

# Spark's start would take longer than all the rest, and the microbenchmarks need the bench extra.
bench-tiny: $(TESTABLE) ## Run the benchmarks on very little data, checking only their quality
	$(BIN)/python -m pytest -o testpaths=bench --tiny --ignore=bench/micro \
		--ignore=bench/test_spark.py $(ARGS)

lint: $(VENV)/has-dev $(VENV)/has-plot ## Run ruff, strict mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=kernels $(BIN)/lint-imports --no-cache

docs: $(VENV)/has-dev ## Build the manual into site/
	$(BIN)/mkdocs build --strict

dist: $(VENV)/has-build $(VENV)/has-dev ## Build an sdist, and a wheel from it, into dist/
	rm -rf dist
	JAVELINA_KERNELS=$(DIST_KERNELS) $(BIN)/python -m build --quiet --no-isolation

test-package: dist ## Try the wheel, the downstream example and an install from git
	bash tools/check_package.sh $(BIN)/python

# The oldest build tools must build it. The tests get the wheel of the newest, as a user would.
test-lowest: dist ## Run the tests with every requirement at its lower bound
	$(PYTHON) -m venv --clear $(LOWEST)
	$(call install,$(LOWEST),--lowest build core plot test $(EXTRAS))
	$(LOWEST)/bin/python -m pip wheel --quiet --no-deps --no-build-isolation --no-cache-dir \
		--wheel-dir $(LOWEST) dist/*.tar.gz
	$(LOWEST)/bin/python $(PIP_INSTALL) --no-deps dist/*.whl
	$(LOWEST)/bin/python $(PYTEST)

# The extensions are built without optimisation, which is quicker and does not show in the contract.
test-newest: ## Run the contract and signature tests on the newest scikit-learn for NEWEST_PYTHON
	$(NEWEST_PYTHON) -m venv --clear $(NEWEST)
	$(call install,$(NEWEST),build core test)
	CFLAGS=-O0 $(NEWEST)/bin/python $(PIP_INSTALL) --no-deps --no-build-isolation --no-cache-dir .
	$(NEWEST)/bin/python -c "import sklearn; print('scikit-learn', sklearn.__version__)"
	$(NEWEST)/bin/python -m pytest -k "contract or test_signatures.py" --ignore=tests/mpi \
		--ignore=tests/spark $(ARGS)

SKLEARN_TESTS := tests.test_naive_bayes tests.test_multioutput svm.tests.test_svm \
	svm.tests.test_sparse linear_model._glm.tests.test_glm neighbors.tests.test_neighbors \
	neighbors.tests.test_graph neighbors.tests.test_neighbors_pipeline $(addprefix \
	linear_model.tests.test_,logistic sgd ridge coordinate_descent sparse_coordinate_descent)

test-sklearn: $(TESTABLE) ## List how scikit-learn's own tests fare with our classes swapped in; many fail by design
	$(BIN)/python -m pytest -c /dev/null --rootdir=. -p tools.sklearn_swap -q --tb=no -rN \
		--disable-warnings $(ARGS) --pyargs $(addprefix sklearn.,$(SKLEARN_TESTS))

# The oldest PySpark goes before the environment's own on the path, and the rest is shared.
$(VENV)/spark35: | $(VENV)/has-build
	$(BIN)/python $(PIP_INSTALL) --no-build-isolation --target $@ pyspark==3.5.0

test-spark35: $(TESTABLE) $(VENV)/has-spark $(VENV)/has-mpi $(VENV)/spark35 ## Run a quick cut of the Spark tests on PySpark 3.5
	PYTHONPATH=$(abspath $(VENV))/spark35 $(BIN)/python -m tests.spark.quick $(ARGS)

# The name alone leaves the host's features on, so both are set.
test-avx2: $(TESTABLE) ## Run the tests on kernels compiled for AVX2
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma $(BIN)/python $(LOCAL_TESTS)

test-generic: $(TESTABLE) ## Run the tests on kernels compiled for a baseline CPU
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(BIN)/python $(LOCAL_TESTS)

test-bounds: $(TESTABLE) ## Run a quick cut of the kernels' tests on a baseline CPU, with bounds checks
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest \
		--timeout=600 tests/promises/test_edited_models.py tests/runtime/test_lanes.py \
		tests/runtime/test_simd.py

$(SANITIZED)/built: dist
	$(PYTHON) -m venv --clear $(SANITIZED)
	$(call install,$(SANITIZED),build core test)
	JAVELINA_KERNELS=none CC=gcc CFLAGS="-g -fsanitize=address -fno-omit-frame-pointer" \
		$(SANITIZED)/bin/python $(PIP_INSTALL) --no-deps --no-build-isolation --no-cache-dir \
		dist/*.tar.gz
	@touch $@

$(SANITIZED)/built: DIST_KERNELS = none
test-lowest: DIST_KERNELS = common

# Python is not instrumented, so the runtime is preloaded, with the C++ library whose exceptions
# it intercepts.
sanitized = LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1$(1) \
	PYTHONMALLOC=malloc NUMBA_BOUNDSCHECK=1 $(SANITIZED)/bin/python

fuzz: $(SANITIZED)/built ## Fuzz the file readers under AddressSanitizer (Linux, GCC)
	$(call sanitized,) -m tests.io.fuzz $(FUZZ_SECONDS)

release-check: test-avx2 test-generic test-lowest test-sanitized fuzz ## All that CI has no time for

# pytest would swallow a report on stderr, so reports go to files. Three tests of memory are left out:
# the sanitizer holds on to freed memory, reserves terabytes of addresses, and changes a peak.
test-sanitized: $(SANITIZED)/built ## Run the tests under AddressSanitizer and Numba's bounds checks (Linux, GCC)
	$(call sanitized,:log_path=$(SANITIZED)/report) $(LOCAL_TESTS) --timeout=3600 \
		--deselect tests/promises/test_host_process.py::test_a_thousand_small_fits \
		--deselect tests/runtime/test_limits.py::test_a_ulimit_is_heeded -k "not (wide and counts)"; \
		status=$$?; ! grep -hs -A 40 "ERROR: AddressSanitizer" $(SANITIZED)/report.* | grep . \
		&& exit $$status

clean: ## Remove build products and compiled kernels
	rm -rf build dist site $(BUILT) kernels/javelina/_ext/*.so kernels/javelina/_ext/*.pxd \
		kernels/javelina/_ext/kernels-*
	find kernels -name __pycache__ -prune -exec rm -r {} +
