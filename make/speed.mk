.PHONY: bench-gate bench-overload

bench: bench-gate bench-overload

bench-gate: setup
	$(BIN)/python -m benchmarks.gate

bench-overload: setup
	$(BIN)/python -m benchmarks.overload $(OPTIONS)
	$(BIN)/python -m benchmarks.overload --kafka $(OPTIONS)
