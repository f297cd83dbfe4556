"""What retention has the stages forget or erase."""

from tallystick_stream.fold.messages.base import Record, shard_of, shard_of_id


class Prune(Record, tag="prune"):
    """It goes to every partition of the run stage."""

    before: int
    received: int
    by: str | None
    sender: str | None


class Redact(Record, tag="redact"):
    """It goes to every partition of both stages."""

    run: str
    reason: str
    received: int
    by: str | None
    sender: str | None


class Forget(Record, tag="forget"):
    """The ledger is dropping this run."""

    run: str
    is_timed: bool
    """Each of its events says when it happened."""

    @property
    def shard(self) -> int:
        return shard_of(self.run)


class ForgetUses(Record, tag="forget uses"):
    """The ledger is dropping these readers and writers of a dataset."""

    dataset: str
    runs: list[str]
    versions: dict[str, list[int]]
    """For each partition that they used, the serials of the versions that they made."""

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class ForgetFailures(Record, tag="forget failures"):
    alert: str
    failures: list[str]

    @property
    def shard(self) -> int:
        return shard_of_id(self.alert)


ToBothStages = Redact | Forget | ForgetUses | ForgetFailures

Order = Prune | ToBothStages
"""These come from the holder of a ledger, and never by way of the events topic, to which any job can write."""
