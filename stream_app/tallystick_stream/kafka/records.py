"""Kafka records as the stages read and write them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tallystick_schemas import entries, formats, kafka_pieces
from tallystick_stream.fold import messages
from tallystick_stream.fold.messages import ToEveryShard, ToRuns, ToSubjects
from tallystick_stream.fold.messages.base import shard_of
from tallystick_stream.kafka.topics import Partition, Topics

Headers = Sequence[tuple[str, bytes | None]]

# Headers that our server puts on the events topic. With DOOR, the record is exactly one message.
DOOR = "tallystick-door"
RECEIVED = "tallystick-received"
"""Microseconds. It keeps the order of a request whose messages go to several partitions."""
REJECTED = "tallystick-rejected"
"""Why the value is a stray, where the value alone does not show it."""
SENDER = "tallystick-sender"
"""The name of the token that the request came with."""
DIED = "tallystick-died"
"""A run whose process is gone."""

# Headers on the subject stage's queue.
CAUSE = "tallystick-cause"
"""Microseconds. One subject wrote this to another, and it follows only from events that came later than this."""
ASKED = "tallystick-asked"
"""Someone is waiting to hear how far the stage has come."""

BROKER_TIME = 1
"""The `timestamp_type` of a record that the broker has stamped."""

QUEUE_KEY = b"%d" % formats.MESSAGE.current


class Record(NamedTuple):
    """aiokafka's records have these attributes too, and are used as they come."""

    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


def cause_of(record: Record) -> int | None:
    return next((int(value) for name, value in record.headers if name == CAUSE and value and value.isdigit()), None)


class Span(NamedTuple):
    """The committed records from the last span's `end` up to this one's. Markers and aborted records leave holes."""

    records: Sequence[Record]
    end: int


Outgoing = tuple[bytes | None, bytes | None, Headers]
"""Key, value and headers."""
Sends = dict[Partition, list[Outgoing]]


class Output:
    """What a shard has yet to send: entries to the public topics, and messages to the next stage's `queue`."""

    def __init__(self, topics: Topics, partitions: int, queue: str | None) -> None:
        self._public = {name: [Partition(t, n) for n in range(partitions)] for name, t in topics.outputs.items()}
        self._queue = [Partition(queue, n) for n in range(partitions)] if queue else []
        self._partitions = partitions
        self.sends: Sends = {}
        self.headers: Headers = ()
        """For the messages that are added from now on."""

    def add(self, *encoded: Sends) -> None:
        for sends in encoded:
            for partition, records in sends.items():
                self.sends.setdefault(partition, []).extend(records)

    def add_entries(self, found: Iterable[entries.Entry]) -> None:
        self.add(self.encode(found, ()))

    def encode(self, found: Iterable[entries.Entry], onward: Iterable[ToRuns | ToSubjects]) -> Sends:
        added: Sends = defaultdict(list)
        last, encode = None, entries.encode
        for entry in found:
            if (address := entry.address()) != last:
                topic, name = last = address
                key, records = name.encode(), added[self._public[topic][shard_of(name) % self._partitions]]
            records.append((key, encode(entry), ()))
        for partition, batch in zip(self._queue, self._by_partition(onward), strict=False):
            if batch:
                added[partition] = [(QUEUE_KEY, packed, self.headers) for packed in _pack(batch)]
        return added

    def take(self) -> Sends:
        taken, self.sends = self.sends, {}
        return taken

    def _by_partition(self, onward: Iterable[ToRuns | ToSubjects]) -> list[list[ToRuns | ToSubjects]]:
        batches: list[list[ToRuns | ToSubjects]] = [[] for _ in range(self._partitions)]
        for message in onward:
            if isinstance(message, ToEveryShard):
                for batch in batches:
                    batch.append(message)
            else:
                batches[message.shard % self._partitions].append(message)
        return batches


def _pack(batch: list[ToRuns | ToSubjects]) -> Iterator[bytes]:
    packed = messages.encode(batch)
    if len(packed) <= kafka_pieces.PIECE_BYTES or len(batch) == 1:
        yield packed
    else:
        yield from _pack(batch[: len(batch) // 2])
        yield from _pack(batch[len(batch) // 2 :])
