"""The messages of kafka-python, aiokafka, confluent-kafka and Faust, in one form."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    milliseconds: int
    value: Any


def message_of(given: Any) -> Message:
    given = getattr(given, "message", given)  # Faust's event
    try:
        if callable(given.offset):
            return Message(given.topic(), given.partition(), given.offset(), given.timestamp()[1], given.value())
        time = getattr(given, "timestamp", None) or -1
        milliseconds = round(time * 1000) if isinstance(time, float) else time  # Faust's is in seconds.
        return Message(getattr(given, "topic", ""), given.partition, given.offset, milliseconds, given.value)
    except AttributeError:
        raise TypeError(
            f"{type(given).__name__} is not a Kafka message: it needs partition, offset and value."
        ) from None


def commits_of(given: Any) -> Iterator[tuple[str, int, int]]:
    """Each topic and partition, with the offset that the group will read next."""
    if isinstance(given, Mapping):
        yield from ((one.topic, one.partition, at if isinstance(at, int) else at.offset) for one, at in given.items())
    elif hasattr(given, "value") or hasattr(given, "message"):
        message = message_of(given)
        yield message.topic, message.partition, message.offset + 1
    elif isinstance(given, Iterable):
        for one in given:
            yield from commits_of(one)
    elif not getattr(given, "error", None):  # confluent-kafka's TopicPartition
        yield given.topic, given.partition, given.offset
