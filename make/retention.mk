.PHONY: bench-retention

bench-retention: setup
	$(BIN)/python -m benchmarks.retention
