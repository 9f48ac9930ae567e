PYTHON ?= python3
BIN := .venv/bin

.PHONY: browser demo docs lint stan test test-all test-lowest test-r

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/bnode forecast examples/flu_us.csv --horizon 8 --out out/demo

# The manual as a site, in site/. A broken link fails it.
docs: .venv/installed
	$(BIN)/python docs/gather.py
	$(BIN)/zensical build --clean --strict

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

stan: .venv/installed
	$(BIN)/python stan/source/generate.py
	$(BIN)/python stan/source/forecaster.py

# The tests open reports in Chromium: the system's, or else Playwright's own.
browser: .venv/installed
	command -v chromium || (apt-get update -qq && apt-get install -y -qq chromium) || $(BIN)/playwright install chromium

test: lint docs browser
	$(BIN)/bnode install-cmdstan
	$(BIN)/pytest --numprocesses auto --dist worksteal $(CHOSEN)

test-r: .venv/installed
	$(BIN)/bnode install-cmdstan
	$(BIN)/pytest --numprocesses auto -m r tests/stan

# The tests on the oldest version of each dependency that pyproject.toml allows. The tools that test are the newest.
test-lowest: .venv/installed browser
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable ".[dask]"
	$(BIN)/uv pip freeze --quiet --python .venv-lowest --exclude-editable > .venv-lowest/oldest.txt
	$(BIN)/uv pip install --quiet --python .venv-lowest --constraints .venv-lowest/oldest.txt --editable ".[dev]"
	.venv-lowest/bin/bnode install-cmdstan
	.venv-lowest/bin/pytest --numprocesses auto --dist worksteal $(CHOSEN)

test-all:
	$(MAKE) test CHOSEN='-m ""'
