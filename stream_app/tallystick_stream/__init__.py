"""The fold in three pure stages (`fold`), its state on disk (`disk`), and the Kafka host (`host`)."""
