.PHONY: ci-oldest

# The lowest version of each dependency that we declare: the demo and a server, then the SDK beside the oldest engines.
ci-oldest: setup
	$(BIN)/pytest -q -m long tests/packaging
