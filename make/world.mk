.PHONY: world

# 100,000 pipelines of real rows against the trust rule. `make world SEED=74 SEEDS=1` prints the events of one.
world: setup
	$(BIN)/python -m tests.world $(or $(SEED),0) $(or $(SEEDS),100000)
