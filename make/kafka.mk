.PHONY: demo-kafka test-kafka-faults test-kafka-restart bench-kafka

# The demo through a broker, a worker and a server. Needs Java 17 or later, and no Docker.
demo-kafka: setup
	@$(BIN)/python -m tests.support.demo_kafka

# The full fault run on one broker, then on three with one lost. Needs Java. FAULT_SEED picks another order of faults.
test-kafka-faults: setup
	$(BIN)/pytest -s -m long tests/stream/kafka

# Three brokers, each stopped and started in turn under load.
test-kafka-restart: setup
	$(BIN)/pytest -s -m long tests/stream/kafka -k rolling_restart

bench-kafka: setup
	$(BIN)/python -m benchmarks.kafka_host $(OPTIONS)
