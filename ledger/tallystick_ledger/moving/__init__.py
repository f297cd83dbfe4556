"""Moving an embedded ledger to Kafka, with its history, its seals and its open runs."""
