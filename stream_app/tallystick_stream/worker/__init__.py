"""The Faust process around the fold. `shard` and `work` hold its logic, and do no I/O."""
