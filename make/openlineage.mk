.PHONY: bench-openlineage bench-lineage

# Needs Kafka as the tests find it. The peer needs PostgreSQL, and Python 3.12 or later, which uv looks for.
bench-openlineage: setup
	$(BIN)/python -m benchmarks.openlineage $(OPTIONS)

bench-lineage: setup
	$(BIN)/python -m benchmarks.lineage
