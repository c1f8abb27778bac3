PYTHON ?= python3
BIN := .venv/bin
OLDEST ?= .venv/oldest
TESTS ?= tests
READY := .venv/.installed

.PHONY: demo test test-oldest lint benchmark clean

demo: $(READY)
	$(BIN)/cytowas demo -o demo

test: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# The tests with the oldest version that pyproject.toml allows of each dependency. Use the oldest Python too.
# Old libraries call what newer ones have deprecated, which is no fault.
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --only-binary :all: \
		--requirement pyproject.toml --all-extras
	$(OLDEST)/bin/python -m pip install --quiet --no-deps --editable .
	$(OLDEST)/bin/pytest -q -W ignore::DeprecationWarning $(TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(READY)
	benchmarks/run

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

clean:
	rm -rf .venv .peers build dist
