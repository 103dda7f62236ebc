# Each target does its own set-up, in .venv and .tools. It needs only Python 3.11 or later.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
NEWEST := .tools/newest-python
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode \
	--constraints constraints.txt --build-constraints constraints.txt
SEED ?= 1
# A quarter of the unit tests' time is spent waiting for a disk. Containers mount /dev/shm noexec, which some tests notice.
IN_MEMORY := $(shell grep -s ' /dev/shm ' /proc/mounts | grep -qv noexec && echo TMPDIR=/dev/shm)
UNIT_TESTS := tests/unit -q -n 2 -o tmp_path_retention_policy=failed
SYSTEM_TESTS := $(BIN)/pytest tests/system -n 2 --dist loadfile --no-loadscope-reorder --durations 15 --randomly-seed=$(SEED)

.PHONY: help demo test test-full lint unit unit-newest bench docs pins
.NOTPARALLEL:

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1: \2/p' Makefile

demo: .venv/.installed ## run the whole job on this machine, with a scripted model
	$(BIN)/fleetmem demo

test: lint unit unit-newest ## lint, unit tests, then system tests against real services
	$(SYSTEM_TESTS) -m "not long"

test-full: lint unit unit-newest ## the same, with the long runs
	$(SYSTEM_TESTS)

lint: .venv/.installed-dev ## style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: .venv/.installed-dev ## the tests that start no process
	$(IN_MEMORY) $(BIN)/pytest $(UNIT_TESTS)

unit-newest: $(NEWEST)/.installed ## the same, on the newest Python that the dependencies allow
	$(NEWEST)/bin/python -V
	$(IN_MEMORY) $(NEWEST)/bin/pytest $(UNIT_TESTS)

bench: .venv/.installed-dev ## speed and memory, each beside its baseline
	$(BIN)/python -m benchmarks

docs: .venv/.installed ## rewrite the generated references
	$(BIN)/python -m fleetmem.inventory.reference docs/inventory.md
	$(BIN)/python -m fleetmem.cli.reference docs/commands.md
	$(BIN)/python -m fleetmem.alerts.reference docs/checks.md

pins: $(BIN)/uv ## bring constraints.txt in line with pyproject.toml; UPGRADE=--upgrade moves every pin
	printf 'hatchling\neditables\n' | $(BIN)/uv pip compile --quiet --no-header --no-annotate --universal \
		--python-version 3.11 --extra dev pyproject.toml - --output-file constraints.txt $(UPGRADE)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "fleetmem needs Python 3.11 or later. Name one: make PYTHON=/path/to/python3" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --editable '.[dev]'
	@touch $@ .venv/.installed

$(NEWEST)/.installed: pyproject.toml constraints.txt tests/support/tools.py | .venv/.installed-dev
	python=$$($(BIN)/python -c 'from tests.support.tools import program; print(program("python"))') \
		&& $(BIN)/uv venv --quiet --clear --python "$$python" $(NEWEST)
	$(INSTALL) --python $(NEWEST)/bin/python --editable '.[dev]'
	@touch $@
