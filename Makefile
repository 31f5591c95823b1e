# `make demo` and `make test` set themselves up in .venv. They need Python 3.11 or 3.12.

SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
PYTHON ?= $(shell for p in python3.11 python3.12 python3 python; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
# `make test EXTRAS=dev,study` also tests the PsychoPy window.
EXTRAS ?= dev

.PHONY: demo test lint

demo: .venv/core.stamp
	$(BIN)/seealike run demo --out results

test: .venv/$(EXTRAS).stamp
	$(BIN)/pytest

lint: .venv/$(EXTRAS).stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "seealike needs Python 3.11 or 3.12: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/core.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/$(EXTRAS).stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[$(EXTRAS)]"
	touch $@ .venv/core.stamp
