"""The Kafka host: a Faust app around the fold. `shard`, `work` and `records` hold its logic, and do no I/O."""
