.PHONY: simulate test-faults

# SEED is the first seed and SEEDS how many, so `make simulate SEED=74 SEEDS=1` replays one.
simulate: setup
	SEED=$(SEED) SEEDS=$(SEEDS) $(BIN)/pytest -q -m long tests/simulation

# More fuzzing, and 600 kills of the writers and readers of one folder.
test-faults: setup
	$(BIN)/pytest -q -m long tests/faults
