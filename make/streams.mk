.PHONY: bench-streams

# Needs Kafka as the tests find it, and PostgreSQL.
bench-streams: setup
	$(BIN)/python -m benchmarks.streams
