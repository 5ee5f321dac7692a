# Each target sets up what it needs in .venv, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: benchmark demo test test-fast lint docs

demo: .venv/installed
	$(BIN)/wxverify demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

test-fast: .venv/installed-dev
	$(BIN)/pytest -q -n auto -m "not slow"

# For example: make benchmark ARGS="-m quick --seed 7", or ARGS="-k ensemble --size 2".
benchmark: .venv/installed-dev
	$(BIN)/pytest -q benchmarks --benchmark-quiet $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-docs: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[docs]"
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed .venv/installed-docs
