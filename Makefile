# Needs only Python 3.11 or later. Uses the uv on your PATH, or installs one into .tools.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
IN_PARALLEL := -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-integration test-repeats lint format schemas setup surface stored-sample bench bench-embedded bench-sdk bench-groups bench-scale
.DEFAULT_GOAL := demo

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv

setup: | $(UV)
	$(UV) sync --quiet --locked --inexact

demo: | $(UV)
	@$(UV) sync --quiet --locked --inexact --no-dev
	@$(BIN)/tallystick demo --url demo-ledger

test: setup
	$(BIN)/pytest $(IN_PARALLEL) -m 'not long and not integration'

test-integration: setup
	$(BIN)/pytest $(IN_PARALLEL) -m 'integration and not long'

test-repeats: setup
	$(BIN)/pytest $(IN_PARALLEL) -m repeat

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

schemas: setup
	$(BIN)/python -m tallystick_schemas.json_schema schemas/json

# Each prints its figures beside a peer's or a floor's from the same run. Together they take most of an hour.
bench: bench-embedded bench-sdk bench-groups bench-kafka bench-openlineage bench-lineage bench-sketches bench-schedule \
	bench-planning bench-streams bench-reconcile bench-pages bench-retention bench-scale

# OPTIONS makes one shorter, as in `make bench-scale OPTIONS="--runs 100000"`.
bench-embedded bench-sdk bench-groups bench-scale: setup
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(OPTIONS)

surface: setup
	$(BIN)/python -m tests.compatibility.surface

stored-sample: setup
	$(BIN)/python -m tests.compatibility.sample

include $(wildcard make/*.mk)
