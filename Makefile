PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin
PYTEST := -m pytest -q -n 2 --dist loadfile

.PHONY: demo test test-oldest test-newest lint

demo: .venv/.installed
	$(BIN)/python -m harness +experiment=tour name=demo

test: .venv/.installed-dev
	$(BIN)/python $(PYTEST)

test-oldest: .venv-oldest/.installed
	.venv-oldest/bin/python $(PYTEST)

# It upgrades every time, as what is newest changes while pyproject.toml does not.
test-newest: .venv-newest/bin/uv
	$< pip install --quiet --python .venv-newest --upgrade --editable '.[dev]'
	.venv-newest/bin/python $(PYTEST)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed

.venv-oldest/bin/uv: PYTHON := $(OLDEST_PYTHON)
.venv-newest/bin/uv: PYTHON := $(NEWEST_PYTHON)
.venv-%/bin/uv:
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet uv

# With --no-deps no floor is raised to suit another, so floors that conflict fail to install.
.venv-oldest/.installed: pyproject.toml | .venv-oldest/bin/uv
	$| pip compile --quiet --python .venv-oldest --resolution lowest-direct --no-deps --extra dask $< > $(@D)/floors.txt
	$| pip install --quiet --python .venv-oldest --constraints $(@D)/floors.txt --editable '.[dev]'
	touch $@
