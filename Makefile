PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file stays with one worker, so that its fixtures are set up once. WORKERS=0 runs in one process.
WORKERS ?= auto
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist loadfile

.PHONY: demo test test-integration bench lint clean

demo: $(VENV)/.installed
	$(BIN)/skilld demo

test: $(VENV)/.installed-test
	$(PYTEST) $(ARGS)

# The tests install the hosts and servers that they drive, under .cache/.
test-integration: $(VENV)/.installed-test
	$(PYTEST) -m integration $(ARGS)

# So do the benchmarks with their peers. ARGS names the rows to measure; the default is all.
bench: $(VENV)/.installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	.ci/lint-js

clean:
	rm -rf $(VENV) .cache dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
