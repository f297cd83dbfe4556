"""A Kafka topic whose values are JSON."""
