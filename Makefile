# Every target sets up what it needs in a virtual environment. `make` lists the targets.

# Packages are installed uncompiled, which is quicker as long as Python may cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
VENV ?= .venv
# More extras to install, such as "mpi spark". Without them their benchmarks skip.
EXTRAS ?=
# For test-pythons, the newest last.
PYTHONS ?= 3.12 3.13 3.14
# Any value makes test-pythons, test-openmpi and test-hosts run only a quick cut.
QUICK ?=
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
SANITIZED := $(abspath $(VENV))-sanitized
PIP_INSTALL := -m pip install --quiet --no-compile
PYTEST := -m pytest -n 2 --dist loadgroup $(ARGS)
LOCAL_TESTS := $(PYTEST) --ignore=tests/mpi --ignore=tests/spark
MPI_TESTS := $(if $(QUICK),tests/mpi/test_mpi.py::test_the_example_runs,tests/mpi/test_mpi.py)
DEBIAN := bash tools/debian_packages.sh
CONDA := micromamba create --quiet --yes -c conda-forge -p
SIGNATURES := kernels/javelina/runtime/compiler/signatures.txt
BUILT := $(VENV)/built
TESTABLE := $(BUILT) $(addprefix $(VENV)/has-,test $(EXTRAS))

# $(call install,environment,arguments of tools/requirements.py)
install = $(PYTHON) tools/requirements.py $(2) > $(1)/requirements.txt \
	&& $(1)/bin/python $(PIP_INSTALL) -r $(1)/requirements.txt

.PHONY: help setup signatures demo test bench bench-tiny lint lint-workflows docs dist \
	cluster-packages test-clusters test-openmpi test-hosts test-spark35 test-package test-lowest \
	test-pythons test-sklearn test-avx2 test-generic test-guests test-arm64 test-bounds \
	test-sanitized fuzz release-check clean
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 16

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(call install,$(VENV),core $*)
	@touch $@

$(BUILT) $(BUILT)-for-demo: $(VENV)/has-build setup.py $(wildcard pyext/*) $(SIGNATURES)
	$(SCOPE) $(BIN)/python $(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

$(BUILT)-for-demo: SCOPE = JAVELINA_KERNELS=demo

setup: $(TESTABLE) ## Install the package in editable mode, with what the tests need

# A build would fail on a list that is out of date, so this uses the last one, or one without kernels.
signatures: SCOPE = JAVELINA_KERNELS=none
signatures: $(if $(wildcard $(BUILT)),,$(BUILT)) $(VENV)/has-test ## Rewrite the list of signatures that are compiled at build time
	$(BIN)/python -m tests.shipping.declare

demo: $(or $(wildcard $(BUILT)),$(BUILT)-for-demo) ## Run each family on real data
	$(BIN)/python -m javelina

test: $(TESTABLE) ## Run the tests of one machine; JAVELINA_DATA adds those on the real data sets
	$(BIN)/python $(LOCAL_TESTS)

cluster-packages:
	$(DEBIAN) libscalapack-mpich2.2 libscalapack-openmpi2.2 libopenblas0-pthread openmpi-bin iproute2 \
		$$(command -v java > /dev/null || echo default-jre-headless)

test-clusters test-openmpi test-hosts: cluster-packages $(TESTABLE) $(VENV)/has-mpi

test-clusters: $(VENV)/has-spark ## Run the tests of MPI and Spark on one machine
	$(BIN)/python $(PYTEST) tests/spark tests/mpi

test-openmpi: ## Run the tests of MPI on Debian's Open MPI
	MPI4PY_MPIABI=openmpi $(BIN)/python -m pytest $(MPI_TESTS) $(ARGS)

test-hosts: $(VENV)/has-spark ## Run MPI and Spark's barrier mode on two network namespaces (Linux)
	bash tools/two_hosts.sh $(BIN)/python -m pytest $(MPI_TESTS) tests/mpi/checks_two_hosts.py \
		tests/spark/checks_two_hosts.py $(ARGS)
	MPI4PY_MPIABI=openmpi bash tools/two_hosts.sh $(BIN)/python -m pytest tests/mpi/checks_two_hosts.py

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

$(VENV)-actionlint:
	$(CONDA) $(abspath $@) actionlint

lint-workflows: | $(VENV)-actionlint ## Check the workflow that builds wheels; needs micromamba
	$(VENV)-actionlint/bin/actionlint .github/workflows/*.yml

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

test-pythons: $(addprefix test-python-,$(PYTHONS)) ## Run the tests on PYTHONS, with the newest requirements; needs micromamba

# A quick cut builds the extensions unoptimised, and uses the kernels that are compiled already.
test-python-%: OWN = $(abspath $(VENV))-$*
test-python-%:
	rm -rf $(OWN)
	$(CONDA) $(OWN) pip python=$*
	$(call install,$(OWN),build core test)
	$(if $(QUICK),CFLAGS=-O0,JAVELINA_OBJECTS=$(OWN)/kernels) \
		$(OWN)/bin/python $(PIP_INSTALL) --no-deps --no-build-isolation --no-cache-dir .
	$(OWN)/bin/python $(PIP_INSTALL) --upgrade numba
	$(OWN)/bin/python -m javelina versions
	$(OWN)/bin/python $(if $(QUICK),-m pytest --quiet $(PYTHON_CUT) $(ARGS),$(LOCAL_TESTS))

PYTHON_CUT = tests/shipping/test_emit.py tests/runtime/test_team.py tests/promises/test_stored_models.py
test-python-$(lastword $(PYTHONS)): PYTHON_CUT = --ignore=tests/mpi --ignore=tests/spark \
	-k "contract or test_signatures.py or test_emit.py or test_team.py"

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

test-guests: dist $(VENV)/has-test ## Run the wheel on emulated x86-64 CPUs that lack AVX-512
	$(DEBIAN) qemu-user-static
	rm -rf $(VENV)/wheel
	$(BIN)/python $(PIP_INSTALL) --no-deps --target $(VENV)/wheel dist/*.whl
	PYTHONPATH=$(abspath $(VENV))/wheel $(BIN)/python -m pytest --timeout=3600 \
		tests/shipping/checks_guests.py $(ARGS)

test-arm64: $(BUILT) ## Build an arm64 wheel, and run a cut of the kernels' tests in an emulator; needs micromamba
	$(DEBIAN) qemu-user-static gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	bash tools/check_arm64.sh $(BIN)/python $(abspath $(VENV))-arm64 $(or $(ARGS),$(ARM64_CUT))

ARM64_CUT = tests/runtime/test_lanes.py tests/topics/test_scheduler.py \
	tests/bayes/test_label_kernels.py tests/neighbors/test_ops.py tests/topics/test_ops.py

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
test-lowest: DIST_KERNELS = all

# Python is not instrumented, so the runtime is preloaded, with the C++ library whose exceptions
# it intercepts.
sanitized = LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1$(1) \
	PYTHONMALLOC=malloc NUMBA_BOUNDSCHECK=1 $(SANITIZED)/bin/python

fuzz: $(SANITIZED)/built ## Fuzz the file readers under AddressSanitizer (Linux, GCC)
	$(call sanitized,) -m tests.io.fuzz $(FUZZ_SECONDS)

release-check: test-pythons test-openmpi test-hosts test-guests test-arm64 test-avx2 test-generic
release-check: test-lowest test-sanitized fuzz ## All that CI has no time for

# pytest would swallow a report on stderr, so reports go to files. Three tests of memory are left out:
# the sanitizer holds on to freed memory, reserves terabytes of addresses, and changes a peak.
test-sanitized: $(SANITIZED)/built ## Run the tests under AddressSanitizer and Numba's bounds checks (Linux, GCC)
	$(call sanitized,:log_path=$(SANITIZED)/report) $(LOCAL_TESTS) --timeout=3600 \
		--deselect tests/promises/test_host_process.py::test_a_thousand_small_fits \
		--deselect tests/runtime/test_limits.py::test_a_ulimit_is_heeded -k "not (wide and counts)"; \
		status=$$?; ! grep -hs -A 40 "ERROR: AddressSanitizer" $(SANITIZED)/report.* | grep . \
		&& exit $$status

clean: ## Remove build products and compiled kernels
	rm -rf build dist site $(BUILT) $(BUILT)-for-demo kernels/javelina/_ext/*.so kernels/javelina/_ext/*.pxd \
		kernels/javelina/_ext/kernels-*
	find kernels -name __pycache__ -prune -exec rm -r {} +
