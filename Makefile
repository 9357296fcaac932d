PYTHON ?= python3
JOBS ?= auto
BIN := .venv/bin
OLDEST := .venv/oldest
PYTEST := $(BIN)/pytest -q -n $(JOBS) --dist loadfile

.PHONY: demo test quick test-oldest lint docs

demo: .venv/installed
	$(BIN)/nlfa demo

test: .venv/installed
	$(PYTEST)

quick: .venv/installed
	$(PYTEST) -m 'not slow'

docs: .venv/installed
	$(BIN)/python docs/make_api.py

test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest -q $(TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# uv picks the lowest release that each dependency allows. pip then adds the test tools and leaves the rest.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(OLDEST)/bin/uv pip install --python $(OLDEST) --resolution lowest-direct --editable '.[dask]'
	$(OLDEST)/bin/pip install --quiet --editable '.[dev]'
	touch $@
