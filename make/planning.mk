.PHONY: bench-planning

bench-planning: setup
	$(BIN)/python -m benchmarks.planning
