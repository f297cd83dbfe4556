.PHONY: simulate fuzz

# SEED is the first seed and SEEDS how many, so `make simulate SEED=74 SEEDS=1` replays one.
simulate: setup
	SEED=$(SEED) SEEDS=$(SEEDS) $(BIN)/pytest -q -m long tests/simulation

fuzz: setup
	$(BIN)/pytest -q -m long tests/faults
