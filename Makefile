PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: pong test lint bench

pong: .venv/.installed
	$(BIN)/active-il train pong --teacher pong

test: .venv/.tested
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.tested
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e ".[bench]"
	$(BIN)/python benchmarks/peers.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

# Box2D is built from source, and finds swig only outside pip's isolated build.
.venv/.tested: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt setuptools swig
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install --quiet -c constraints.txt --no-build-isolation box2d-py
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.installed
