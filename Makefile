# `make demo` and `make test` set themselves up in .venv. They need Python 3.11 or 3.12.

SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
PYTHON ?= $(shell for p in python3.11 python3.12 python3 python; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
VENV := .venv
BIN := $(VENV)/bin
# `make test EXTRAS=dev,study,brainscore,audio,cluster` also tests what those extras add.
EXTRAS ?= dev
# Arguments for pytest: `make test TESTS="-n auto tests/stats"`.
TESTS ?=

.PHONY: demo install test lint

demo: $(VENV)/core.stamp
	$(BIN)/seealike run demo --out results

install: $(VENV)/$(EXTRAS).stamp

test: install
	$(BIN)/pytest $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "seealike needs Python 3.11 or 3.12: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

$(VENV)/$(EXTRAS).stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[$(EXTRAS)]"
	touch $@ $(VENV)/core.stamp
