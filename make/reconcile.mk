.PHONY: bench-reconcile

bench-reconcile: setup
	$(BIN)/python -m benchmarks.reconcile
