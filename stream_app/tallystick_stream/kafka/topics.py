"""The names and settings of the topics under one prefix."""

import re
from typing import Literal, NamedTuple, get_args

from tallystick_schemas.entries import Topic
from tallystick_schemas.limits import MIB

StageName = Literal["route", "runs", "subjects"]
STAGES: tuple[StageName, ...] = get_args(StageName)
OUTPUTS: tuple[Topic, ...] = get_args(Topic)

INTERNAL = ".internal."

RECORD_BYTES = 40 * MIB
"""Room for the largest message that a job may send. Where a broker allows less, our own records go in pieces."""
ESSENTIAL = ("cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type")
"""The settings to ask for alone, where a provider refuses the others."""

_PREFIX = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")
_HOUR_MS = 3_600_000
_EVERY_TOPIC = {
    "max.message.bytes": str(RECORD_BYTES),
    # Every deadline is reckoned by the broker's clock, so a producer's or a worker's may be wrong.
    "message.timestamp.type": "LogAppendTime",
    # A leader that lacks committed records would undo transactions.
    "unclean.leader.election.enable": "false",
}
_FOR_EVER = {**_EVERY_TOPIC, "cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Kafka deletes and compacts only closed segments.
_SMALL_SEGMENTS = {"segment.bytes": str(64 * MIB), "segment.ms": str(_HOUR_MS)}


class Refusal(Exception):
    """Going on would give wrong results, and waiting will not help. The text says what to do."""


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Topics:
    def __init__(self, prefix: str) -> None:
        if not _PREFIX.fullmatch(prefix):
            raise Refusal(
                f"{prefix!r} cannot start a topic's name. "
                "Use up to 200 letters, digits, dots, dashes and underscores, starting with a letter or digit."
            )
        self.prefix = prefix
        self.group = f"{prefix}.workers"
        self.events = f"{prefix}.events"
        self.layout = f"{prefix}{INTERNAL}layout"
        self.servers = f"{prefix}{INTERNAL}servers"
        self.lease = f"{prefix}.servers"
        """The transactional id of the server that holds the lease."""
        self.outputs = {name: f"{prefix}.{name}" for name in OUTPUTS}
        self.states = {stage: f"{prefix}{INTERNAL}{stage}-state" for stage in STAGES}
        self.inputs: dict[StageName, str] = {
            "route": self.events,
            "runs": f"{prefix}{INTERNAL}runs-input",
            "subjects": f"{prefix}{INTERNAL}subjects-input",
        }
        self.queues = [self.inputs["runs"], self.inputs["subjects"]]
        self.internal = [*self.queues, *self.states.values()]
        self.compacted = [*self.states.values(), self.servers]

    def settings(self) -> dict[str, dict[str, str]]:
        """A queue has no retention either: its reader deletes what it has committed, so nothing unread can expire."""
        return {
            **dict.fromkeys([self.layout, self.events, *self.outputs.values()], _FOR_EVER),
            **dict.fromkeys(self.queues, _FOR_EVER | _SMALL_SEGMENTS),
            **dict.fromkeys(self.compacted, _EVERY_TOPIC | _SMALL_SEGMENTS | {"cleanup.policy": "compact"}),
        }

    def start_again(self) -> str:
        return (
            f"To start again from the events, stop every worker and server, delete all topics that start with "
            f"{self.prefix}. except {self.events}, and give the server an empty folder."
        )
