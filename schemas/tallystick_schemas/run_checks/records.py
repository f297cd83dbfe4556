"""What is kept of a run's checkpoints. The fold stores these, so add fields only at the end, with defaults."""

from typing import Literal

from msgspec import Struct, field

from tallystick_schemas.figures.balance import Rule
from tallystick_schemas.figures.measures import Figures

Role = Literal["reads", "writes", "appends", "deletes"]


class _Tagged(Struct, array_like=True, gc=False, tag_field="_"):
    """A list that starts with its tag, like every record of the fold."""


class Step(_Tagged, tag="step"):
    """A checkpoint, as it was sent."""

    name: str
    frame: str
    figures: Figures
    rule: Rule
    after: list[str] | None
    plus: list[str] | None
    role: Role | None
    dataset: str | None
    partition: str | None
    version: str | None
    shard: int | None
    shards: int | None
    partition_by: list[str] | None = None
    diagnosis: str | None = None

    @property
    def is_sharded(self) -> bool:
        return self.shards is not None and self.shards > 1


class Placement(_Tagged):
    """A checkpoint in its place in the run, or all the shards of one. Others refer to it by its `number`."""

    number: int
    id: str
    label: str
    step: Step
    emitter: str | None
    """None without a seq."""
    at: int
    time: int
    received: int
    previous: int | None = None
    after: list[int] = field(default_factory=list)
    plus: list[int] = field(default_factory=list)
    awaits_after: list[str] = field(default_factory=list)
    awaits_plus: list[str] = field(default_factory=list)
    shards_out: int = 0
    is_repeat: bool = False
    """It is only what a retried task has sent again, and counts for nothing."""
    doubt: str | None = None
    judged: bool = False


class NameUse(_Tagged, tag="use"):
    """The latest use of a name in a line of checkpoints."""

    last: int
    follows: list[str]
    turn: int = 0
    """Its place in the line."""
    finished: tuple[tuple[int, int], ...] = ()
    """The first and last turn of each stretch of loop rounds that was over by then."""
    dataset: str | None = None


class ShardUse(_Tagged, tag="shard"):
    round: int
    figures: Figures
    emitter: str | None
    version: str | None = None


class Waiting(_Tagged, tag="waiting"):
    points: list[int]
