PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lint test test-all

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/bnode forecast examples/school.csv --value in_bed --prevalence --population 763 --horizon 5 --out out/demo

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/bnode install-cmdstan
	$(BIN)/pytest --numprocesses auto --dist worksteal $(CHOSEN)

test-all:
	$(MAKE) test CHOSEN='-m ""'
