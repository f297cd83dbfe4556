"""The server's side of Kafka: events go to the broker, and the ledger follows what the workers put out."""

from tallystick_ledger.kafka.host import KafkaHost

__all__ = ["KafkaHost"]
