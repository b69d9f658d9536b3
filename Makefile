PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench

demo: $(VENV)/with-plot
	mkdir -p build/demo
	$(BIN)/python examples/write_digits.py build/demo/digits.csv
	$(BIN)/entroscale graph build/demo/digits.csv --label digit -o build/demo/graph.npz
	$(BIN)/entroscale embed build/demo/graph.npz -o build/demo/map.csv \
		--plot build/demo/map.png --report build/demo/report.html

test: $(VENV)/with-test
	$(BIN)/python -m pytest

lint: $(VENV)/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/with-docs
	$(BIN)/mkdocs build --strict

# SUITES="search maps" runs only those.
bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each file records that one extra is installed.
$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
