PYTHON ?= python3
VENV ?= .venv
BENCH ?= .tools/bench
LOWEST ?= .tools/lowest
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip
PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))
INSTALL := $(PIP) install --quiet --constraint constraints.txt --editable

.PHONY: demo test quick lowest lint schemas conformance sums simulate bench

demo: $(VENV)/.demo
	$(BIN)/governor audit examples/house-rules

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q governor
	$(BIN)/pytest -n auto $(ARGS)

quick: lint
	$(BIN)/pytest -n auto -m "not slow" $(ARGS)

# Between them, the tests in tests/lowest.txt use the direct dependencies.
lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m pytest --disable-plugin-autoload -p no:cacheprovider @tests/lowest.txt $(ARGS)

# pytest and the other tools of the tests are borrowed from the main environment.
$(LOWEST)/.installed: pyproject.toml tools/lowest.py | $(VENV)/.dev
	$(PYTHON) -m venv --clear $(LOWEST)
	$(BIN)/python tools/lowest.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt \
		--editable '.[local,cluster,timestamp]'
	$(BIN)/python -c '$(PACKAGES)' > "$$($(LOWEST)/bin/python -c '$(PACKAGES)')/borrowed.pth"
	@touch $@

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

schemas: $(VENV)/.dev
	$(BIN)/python -m governor.model.schemas schemas

conformance: $(VENV)/.dev
	$(BIN)/python -m tools.conformance

simulate: $(VENV)/.dev
	$(BIN)/python tools/simulate.py $(ARGS)

# ROWS="prepare verify" measures only those rows.
bench: $(VENV)/.dev $(BENCH)/.fetched
	$(BIN)/python -m tools.bench --inputs $(BENCH) $(ROWS)

# The peers get an environment of their own. One that cannot be installed is reported as absent.
$(BENCH)/.fetched: | $(BIN)/python
	$(PIP) download --quiet --no-deps --dest $(BENCH) django==5.2
	$(PYTHON) -m venv $(BENCH)/peers
	-$(BENCH)/peers/bin/pip install --quiet in-toto==3.1.0 model-signing==1.1.1 certifi pyopenssl
	@touch $@

sums: $(VENV)/.dev
	$(BIN)/python -m governor.pipeline.self_audit

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,local,cluster,timestamp]'
	@touch $@
