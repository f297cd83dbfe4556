"""What each kind of process must be allowed to do with the topics."""

from typing import Literal

from tallystick_stream.kafka.topics import Topics

Role = Literal["job", "server", "worker"]


def on_topics(topics: Topics, role: Role) -> dict[str, set[str]]:
    """By topic, as Kafka names the operations. Making a topic, or mending its settings, takes more."""
    if role == "job":
        return {topics.events: {"WRITE"}}
    if role == "server":
        read = [topics.layout, topics.servers, *topics.outputs.values(), *topics.queues, topics.states["subjects"]]
        operations = {"READ": read, "WRITE": [topics.layout, topics.servers, topics.events, *topics.queues]}
    else:
        operations = {
            "READ": [topics.layout, topics.events, *topics.internal],
            "WRITE": [topics.layout, *topics.internal, *topics.outputs.values()],
            "DELETE": topics.queues,
        }
    return {
        topic: {"DESCRIBE", "DESCRIBE_CONFIGS", *(name for name, named in operations.items() if topic in named)}
        for topic in topics.settings()
    }
