"""Getting events folded and entries stored, in this process or through Kafka."""
