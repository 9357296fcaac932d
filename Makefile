PYTHON ?= python3
JOBS ?= auto
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n $(JOBS) --dist loadfile

.PHONY: demo test quick lint docs

demo: .venv/installed
	$(BIN)/nlfa demo

test: .venv/installed
	$(PYTEST)

quick: .venv/installed
	$(PYTEST) -m 'not slow'

docs: .venv/installed
	$(BIN)/python docs/make_api.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
