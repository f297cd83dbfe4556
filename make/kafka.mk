.PHONY: test-kafka-faults bench-kafka

# The full fault run on one broker, then on three with one lost. Needs Java. FAULT_SEED picks another order of faults.
test-kafka-faults: setup
	$(BIN)/pytest -s -m long tests/stream/kafka

bench-kafka: setup
	$(BIN)/python -m benchmarks.kafka_host
