PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint schemas simulate

demo: $(VENV)/.demo
	$(BIN)/governor audit examples/house-rules

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q governor
	$(BIN)/pytest -n auto $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

schemas: $(VENV)/.dev
	$(BIN)/python -m governor.model.schemas schemas

simulate: $(VENV)/.dev
	$(BIN)/python tools/simulate.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,local,cluster,timestamp]'
	@touch $@
