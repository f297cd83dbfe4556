"""The server's side of Kafka: events go to the broker, and the ledger follows what the workers put out."""
