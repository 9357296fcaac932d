PYTHON ?= python3
JOBS ?= auto
BIN := .venv/bin
OLDEST := .venv/oldest
PYTEST := $(BIN)/pytest -q -n $(JOBS) --dist loadfile
AVX2 := NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt \
	NUMBA_CACHE_DIR="$(CURDIR)/.venv/avx2" OPENBLAS_CORETYPE=Haswell \
	NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR"

.PHONY: demo test quick test-avx2 test-oldest lint docs

demo: .venv/installed
	$(BIN)/nlfa demo

test: .venv/installed
	$(PYTEST)

quick: .venv/installed
	$(PYTEST) -m 'not slow'

# Other vectors round otherwise, so this finds a test that hangs on one machine's luck.
test-avx2: .venv/installed
	$(AVX2) $(PYTEST) $(TESTS)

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
