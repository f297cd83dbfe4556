"""A topic as a side of a comparison: all its records, or in a log of changes, the latest of each key."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from duckdb import DuckDBPyRelation

from tallystick.errors import SourceError
from tallystick.sources.base import RelationSource, Selection
from tallystick.sources.kafka.records import Kind, Records
from tallystick.sources.kafka.topic import Topic
from tallystick.sources.kafka.values import WHOLE_KEY
from tallystick.sources.locations import Url
from tallystick.sources.operands import Held
from tallystick.sources.workspace import Workspace

ABOUT = ("o", "p", "t", "kind", "k")
"""With a version, these follow a row's values. `k` is then what a later record must share to replace it."""
_HIDDEN = "\0"


class RecordSource(RelationSource):
    """The records that have been taken so far."""

    kinds: Sequence[Kind] = (Kind.ROW,)

    def __init__(self, topic: Topic, workspace: Workspace) -> None:
        super().__init__(topic.label, workspace)
        self.topic, self.records = topic, Records(topic, workspace)
        self.key: Sequence[str] = ()
        self.latest: bool | None = None
        """Whether a record replaces the earlier ones of its key. None leaves it to the topic."""
        self.made: dict[str, str] = {}
        """Columns that are not among the fields, with their SQL."""

    @property
    def is_latest(self) -> bool:
        if self.latest is not None:
            return self.latest
        return self.records.holds_changes or self.topic.compaction_lag is not None

    @property
    def identity(self) -> str:
        """Compaction goes by Kafka's key, so where it can happen that is the one that counts."""
        own = f"to_json([{', '.join(map(self._value, self.key))}])::VARCHAR" if self.key else "concat(p, ' ', o)"
        return f"coalesce(k, {own})"

    def keyed_by(self, columns: Sequence[str]) -> None:
        self.key = columns

    def held(self, column: str) -> Held | None:
        return "nested" if column in self.records.nested else "untyped"

    def refusal(self, partition: int, offset: int, what: str) -> SourceError:
        return SourceError(
            f"In {self.label}, the value at offset {offset} of partition {partition} is {what}. Only JSON objects are "
            "read. For another encoding, let the consumer count for itself with tallystick.stream."
        )

    def _columns(self) -> list[str]:
        return [name for name in self.records.names | self.made if not name.startswith(_HIDDEN)]

    def load(self, selection: Selection, prefix: str) -> str:
        self.columns()
        about = [_HIDDEN + name for name in ABOUT if selection.with_version]
        return super().load(selection._replace(columns=[*selection.columns, *about]), prefix)

    @contextmanager
    def _relation(self, columns: Sequence[str]) -> Iterator[DuckDBPyRelation]:
        rows = f"(FROM {self.records.table} WHERE kind <> {Kind.UNREADABLE:d})"
        if self.is_latest:  # Once partitions are added, a key can move to another.
            for within, order in ((f"{self.identity}, p", "o DESC"), (self.identity, "t DESC, p DESC")):
                rows = f"(FROM {rows} QUALIFY row_number() OVER (PARTITION BY {within} ORDER BY {order}) = 1)"
        about = {_HIDDEN + name: self.identity if name == "k" else name for name in ABOUT}
        listed = ", ".join(f"{about.get(name) or self._value(name)} AS c{n}" for n, name in enumerate(columns))
        kinds = ", ".join(f"{kind:d}" for kind in self.kinds)
        yield self.workspace.duck.sql(f"SELECT {listed} FROM {rows} WHERE kind IN ({kinds})")

    def _value(self, name: str) -> str:
        value = self.records.value(name)
        if list(self.key) == [name]:
            value = f"coalesce({value}, {self.records.value(WHOLE_KEY)})"
        return value if self.made.get(name, "") == "" else self.made[name]


class TopicSource(RecordSource):
    """Each look reads on to the topic's end."""

    def __init__(self, url: Url | Topic, workspace: Workspace) -> None:
        super().__init__(url if isinstance(url, Topic) else Topic(url), workspace)
        self.is_audited = False
        """It waits for the transactions that are open, and passes over what it cannot read."""
        self.reached: dict[int, int] = {}
        self._id, self._is_current = "", False

    def release(self) -> None:
        self._is_current = False
        if not self.is_audited:
            self.topic.close()

    def catch_up(self) -> None:
        layout = self.topic.layout(with_open_transactions=self.is_audited)
        if self._id not in ("", layout.id):
            self.records.forget()
            self.reached = {}
        self._id = layout.id
        ranges = {n: (max(self.reached.get(n, 0), layout.starts[n]), end) for n, end in layout.ends.items()}
        try:
            self.reached |= {n: end for n, (_, end) in self.records.take(ranges).items()}
        except SourceError:
            self.records.forget(" OR ".join(f"p = {n} AND o >= {start}" for n, (start, _) in ranges.items()))
            raise
        self._is_current = True
        is_whole = self.is_audited and self.records.names
        unread = f"SELECT p, o, k FROM {self.records.table} WHERE kind = {Kind.UNREADABLE:d} ORDER BY p, o LIMIT 1"
        if not is_whole and (found := self.workspace.fetch(unread)):
            raise self.refusal(*found[0])

    def _columns(self) -> list[str]:
        if not self._is_current:
            self.catch_up()
        return super()._columns()
