PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv/oldest

.PHONY: demo test test-oldest lint

demo: .venv/installed
	$(BIN)/nlfa demo

test: .venv/installed
	$(BIN)/pytest -q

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
