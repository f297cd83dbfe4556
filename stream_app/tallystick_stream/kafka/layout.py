"""The topics as they stand on a cluster, and the rules for what may change about them."""

from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from tallystick_schemas import formats
from tallystick_stream.kafka.topics import Refusal, Topics

DEFAULT_PARTITIONS = 4


@dataclass(frozen=True)
class Layout:
    topics: Topics = field(compare=False)
    partitions: int
    """Of the run and subject stages. Entries go to as many partitions, so a key keeps its own if a topic grows."""
    event_partitions: int
    ids: dict[str, str]
    """Kafka gives a topic a new id when it is deleted and made again."""
    tombstones: int
    """For how many microseconds the state topics keep a deletion."""


class Plan(Struct, frozen=True):
    """A record of the layout topic. Processes that start together each write one, and the first stands."""

    format: int
    partitions: int = 0
    ids: dict[str, str] | None = None
    """Of the internal topics, in a second record once they all exist."""


def read_plan(records: list[bytes], topics: Topics) -> Plan | None:
    try:
        plans = [msgspec.json.decode(record, type=Plan) for record in records]
    except msgspec.DecodeError:
        raise Refusal(f"{topics.layout} holds a record that Tallystick did not write. Choose another prefix.") from None
    formats.LAYOUT.check(max((plan.format for plan in plans), default=0), topics.layout, Refusal)
    return next((plan for plan in plans if plan.ids is not None), plans[0] if plans else None)


def check(plan: Plan, topics: Topics, counts: dict[str, int], ids: dict[str, str]) -> None:
    """Refuse internal topics that no longer hold what the stages left in them."""
    for topic in topics.internal:
        if plan.ids is not None and ids.get(topic) != plan.ids.get(topic):
            raise Refusal(
                f"The internal topic {topic} was deleted, so runs could be sealed twice or not at all. "
                f"No event was lost. {topics.start_again()}"
            )
        # The route stage's state has a partition for each one of the events topic, which may grow.
        if topic != topics.states["route"] and counts.get(topic, plan.partitions) != plan.partitions:
            raise Refusal(
                f"The partition count of {topic} has changed from {plan.partitions} to {counts[topic]}, so runs would "
                f"be parted from their state. No event was lost. {topics.start_again()}"
            )
