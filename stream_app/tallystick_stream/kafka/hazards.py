"""The settings of a topic that could lose records, or refuse them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tallystick_schemas.kafka_pieces import BATCH_BYTES
from tallystick_stream.kafka.topics import Topics

_DAY_MS = 86_400_000
_DELIBERATE_DAYS = 30
"""A retention this long was chosen by someone. A broker's default is a week."""


class Hazard(NamedTuple):
    setting: str
    """With its value."""
    advice: str
    is_grave: bool = True


def of_settings(topics: Topics, topic: str, values: Mapping[str, str]) -> Iterator[Hazard]:
    """`values` holds those that Kafka shows."""

    def hazard(key: str, advice: str, *, is_grave: bool = True) -> Hazard:
        return Hazard(f"{key}={values[key]}", advice, is_grave)

    wanted = topics.settings()[topic]
    differing = {key for key in wanted if values.get(key, wanted[key]) != wanted[key]}
    if "cleanup.policy" in differing:
        yield hazard("cleanup.policy", f"Set it to {wanted['cleanup.policy']}, or records may be lost.")
    if "retention.ms" in differing:
        days = int(values["retention.ms"]) // _DAY_MS
        if days >= _DELIBERATE_DAYS and topic != topics.layout:
            advice = f"A new server needs a backup that is less than {days} days old."
            yield hazard("retention.ms", advice, is_grave=False)
        else:
            yield hazard("retention.ms", "Set it to -1, or records may expire unread.")
    if "retention.bytes" in differing:
        yield hazard("retention.bytes", "Set it to -1, or records may expire unread.")
    if (key := "unclean.leader.election.enable") in differing:
        yield hazard(key, "Set it to false, or a broker that lacks committed records may become leader.")
    if (key := "message.timestamp.type") in differing:
        yield hazard(key, "Set it to LogAppendTime, or deadlines depend on the workers' clocks.")
    if (most := int(values.get("max.message.bytes", BATCH_BYTES))) < BATCH_BYTES:
        yield hazard("max.message.bytes", f"Set it to {BATCH_BYTES} or more, or a large batch stops its partition.")
    elif most < 2 * BATCH_BYTES and values.get("compression.type", "producer") != "producer":
        yield hazard("compression.type", "Set it to producer, or a batch may outgrow the limit as it is packed again.")


def of_replicas(replicas: int, brokers: int, values: Mapping[str, str]) -> Iterator[Hazard]:
    in_sync = int(values.get("min.insync.replicas", 2))
    if replicas == 1:
        advice = "Records are lost with that broker's disk. Keep three replicas: new topics take the broker's "
        yield Hazard("1 replica", advice + "default.replication.factor.", is_grave=brokers > 1)
    elif in_sync < 2:
        yield Hazard(
            "min.insync.replicas=1", "Set it to 2, or a record may be confirmed with one copy.", is_grave=False
        )
    elif in_sync >= replicas:
        advice = "Nothing can be written while a broker restarts. Add a replica."
        yield Hazard(f"min.insync.replicas={in_sync} of {replicas} replicas", advice, is_grave=False)


def can_expire(values: Mapping[str, str]) -> bool:
    is_bounded = any(values.get(key, "-1") != "-1" for key in ("retention.ms", "retention.bytes"))
    return is_bounded and "delete" in values.get("cleanup.policy", "")
