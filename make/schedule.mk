.PHONY: bench-schedule

bench-schedule: setup
	$(BIN)/python -m benchmarks.schedule
