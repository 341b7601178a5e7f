# Each target installs what it needs into VENV. docs/contributing.md describes them.

PYTHON = python3
VENV = .venv
PIP_OPTIONS =
PYTEST_OPTIONS = -n 2 --dist worksteal
TORCH = torch==2.13.0
CROSS_OPTIONS =
# Left out are the tests that would measure AddressSanitizer's own allocator and `mmap`, and two that it makes too slow.
SANITIZE_TESTS = tests/stress/test_ordeals.py $(patsubst %,tests/recorder/test_%.py,buffer stress told_calls) \
  tests/nvtx/test_listener.py tests/test_memory.py -k "not (stays_within or hot_loop or mapping or finalizers or deep)"
STRESS_ROUNDS = 1
STRESS_MB = 4000
STRESS_SECONDS = $(shell echo $$((1200 * $(STRESS_ROUNDS))))

# An environment cannot change its interpreter, so one that is asked for by name gets its own.
ifeq ($(origin PYTHON),command line)
VENV := .venv-$(shell "$(PYTHON)" -c 'import sys; print(*sys.version_info[:2], sep=".")')
endif

BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_OPTIONS)
# The folders are listed so that adding or removing a source counts as a change.
NATIVE_FOLDERS = jupyter_prof/native $(addprefix jupyter_prof/native/,system memory listener)
NATIVE_SOURCES = $(foreach folder,$(NATIVE_FOLDERS),$(folder) $(wildcard $(folder)/*.[ch]))

.PHONY: help demo lab test stress sanitize cross frameworks bench lint plugin clean

help:
	@echo "make demo       execute an example notebook and print its profile"
	@echo "make lab        open the examples in JupyterLab"
	@echo "make test       run the tests"
	@echo "make stress     run the long tests, under a cap on memory and time"
	@echo "make sanitize   run the C modules' tests under AddressSanitizer and UndefinedBehaviorSanitizer"
	@echo "make cross      compile the C modules for Windows, macOS and Linux on arm64"
	@echo "make frameworks install torch, Transformers and the others that some tests need"
	@echo "make bench      run every benchmark, and print the targets beside the peers"
	@echo "make lint       check the style, the types and the layers"
	@echo "make plugin     rebuild the JupyterLab plug-in, after a change to it or to the viewer"
	@echo "make clean      remove the environment and the compiled modules"

demo: $(VENV)/.with-demo
	$(BIN)/python examples/execute.py examples/training_loop.ipynb

lab: $(VENV)/.with-lab
	$(BIN)/python -m jupyterlab $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_OPTIONS) examples

test: $(VENV)/.with-test+browser
	$(BIN)/python -m pytest $(PYTEST_OPTIONS)

stress: $(VENV)/.with-test
	STRESS_ROUNDS=$(STRESS_ROUNDS) $(BIN)/python tests/stress/capped.py $(STRESS_MB) $(STRESS_SECONDS) \
	  $(BIN)/python -m pytest -m stress --timeout $(STRESS_SECONDS) tests/stress $(PYTEST_OPTIONS)

sanitize: $(VENV)/.with-test
	$(BIN)/python tests/stress/sanitize.py $(SANITIZE_TESTS) $(PYTEST_OPTIONS)

cross: $(VENV)/.with-cross
	$(BIN)/python .ci/cross.py $(CROSS_OPTIONS)

# torch comes first, or a package that depends on it would choose its version.
frameworks: $(VENV)/.torch $(VENV)/.with-frameworks

bench: $(VENV)/.torch $(VENV)/.with-bench+browser
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/operators.py
	$(BIN)/python benchmarks/idle.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/listener.py
	$(BIN)/python benchmarks/drawing.py
	$(BIN)/python benchmarks/notebooks.py
	$(BIN)/python benchmarks/detectors.py
	$(BIN)/python benchmarks/journal.py
	$(BIN)/python benchmarks/graph.py
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/pools.py
	$(BIN)/python benchmarks/dask_job.py
	$(BIN)/python benchmarks/merging.py
	$(BIN)/python benchmarks/targets.py

HAS_NPM = $(or $(shell command -v npm),$(CI))
lint: $(VENV)/.with-lint $(if $(HAS_NPM),node_modules/.package-lock.json labextension/node_modules/.package-lock.json)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	$(if $(HAS_NPM),npm run check && npm run check-plugin,@echo "The viewer and the plug-in were not checked: that needs npm.")

plugin: node_modules/.package-lock.json labextension/node_modules/.with-builder
	node labextension/build.mjs

clean:
	$(if $(wildcard $(VENV)/pyvenv.cfg),rm -rf $(VENV))
	rm -rf node_modules labextension/node_modules labextension/lib
	rm -f jupyter_prof/_native.*.so jupyter_prof/_memory.*.so jupyter_prof/native/_listener.*.so

$(BIN)/pip:
	"$(PYTHON)" -m venv $(VENV)

# An editable install compiles the C module in place, and copies the plug-in.
# `.with-a+b` stands for the package with the extras a and b.
comma = ,
$(VENV)/.with-%: pyproject.toml hatch_build.py $(NATIVE_SOURCES) labextension/prebuilt/sources.sha256 | $(BIN)/pip
	$(INSTALL) --editable ".[$(subst +,$(comma),$*)]"
	@if $(BIN)/python -c 'import jupyter_prof._native' 2>/dev/null; then touch $@; else \
	  echo "The C module was not built, so line_profiler will measure. Set JUPYTER_PROF_REQUIRE_NATIVE=1 to see why."; fi

$(VENV)/.torch: | $(BIN)/pip
	$(BIN)/python -c 'import torch' 2>/dev/null || $(INSTALL) "$(TORCH)"
	@touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

# Checking needs only JupyterLab's types. The builder is more than half of the packages' size.
labextension/node_modules/.package-lock.json: labextension/package-lock.json
	cd labextension && npm ci --no-audit --no-fund --ignore-scripts --omit=dev

labextension/node_modules/.with-builder: labextension/package-lock.json
	cd labextension && npm ci --no-audit --no-fund --ignore-scripts
	@touch $@
