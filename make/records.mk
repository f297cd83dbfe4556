.PHONY: bench-sketches

bench-sketches: setup
	$(BIN)/python -m benchmarks.sketches
