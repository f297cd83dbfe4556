"""Following the public topics into the ledger. Entries and offsets are stored together, so each counts once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from aiokafka.errors import OffsetOutOfRangeError

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.ledger import EntrySink
from tallystick_schemas import entries, formats, limits
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.reader import END, FIRST, Fetched, Reader, open_reader
from tallystick_stream.kafka.topics import Partition, Refusal

_ORIGIN = "kafka-origin "
_WAIT_MS = 1_000
# A commit costs about the same for one entry as for a thousand, so the busier the topics, the more each one gathers.
_LEAST_PAUSE_SECONDS, _MOST_PAUSE_SECONDS, _PAUSE_SECONDS_A_LINE = 0.03, 0.35, 0.002
_BACKLOG_BYTES = limits.MIB // 2
_COMMIT_BYTES = 16 * limits.MIB


class Follower:
    def __init__(self, cluster: Cluster, store: EntrySink) -> None:
        self._cluster, self._store = cluster, store
        self._storing = asyncio.Lock()
        self._commit_due = 0.0
        self._origin: str | None = None
        self.lags: dict[Partition, int] = {}
        self.reached: dict[Partition, int] = {}
        """The ledger holds every entry before these offsets."""
        self.connected = False
        self.is_awaited = asyncio.Event()
        """Set while someone waits for entries that the topics already hold, so that none is left to gather."""

    async def claim(self, layout: Layout) -> None:
        """A ledger follows one set of workers' state. Another would number versions and seal runs afresh."""
        origin = _origin_of(layout)
        async with self._storing:
            self._origin = self._origin or await asyncio.to_thread(self._first_origin, origin)
        if self._origin != origin:
            raise Refusal(
                f"This ledger was filled from other topics (prefix {self._origin.split()[1]}) than those of "
                f"{layout.topics.prefix} at {self._cluster.address}, or they were deleted and made again. "
                "It was left as it is. Give the server an empty folder with --url."
            )

    def _first_origin(self, origin: str) -> str:
        known = next((key for key in self._store.positions() if key.startswith(_ORIGIN)), None)
        if known is None:
            self._store.append([], {origin: 1})
        return known or origin

    async def run(self, layout: Layout) -> None:
        """Until the layout changes or something fails."""
        stored = await asyncio.to_thread(self._store.positions)
        topics = layout.topics.outputs.values()
        partitions = [Partition(topic, number) for topic in topics for number in range(layout.partitions)]
        self.lags, self.reached = {}, {}
        async with open_reader(self._cluster.options, topics) as reader:
            by_leader: dict[int, dict[Partition, int]] = defaultdict(dict)
            for partition in partitions:
                by_leader[reader.leader(partition)][partition] = stored.get(_key(partition, layout), 0)
            tasks = [asyncio.create_task(self._follow(reader, offsets, layout)) for offsets in by_leader.values()]
            try:
                await asyncio.gather(*tasks)
            finally:
                self.connected = False
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _follow(self, reader: Reader, offsets: dict[Partition, int], layout: Layout) -> None:
        wait_ms = 0
        while self._cluster.layout is layout:
            try:
                fetched = await reader.fetch(offsets, wait_ms)
            except OffsetOutOfRangeError:
                await self._refuse_if_lost(reader, offsets, layout)
                raise
            for lines, ends in _in_commits(fetched):
                if lines:
                    await self._append(lines, {_key(partition, layout): end for partition, end in ends.items()})
                offsets |= ends
            for partition, answer in fetched.items():
                self.reached[partition] = offsets[partition]
                self.lags[partition] = max(answer.end_of_log - offsets[partition], 0)
                if answer.data:  # The broker fills its answer in the order asked, so the served go to the back.
                    offsets[partition] = offsets.pop(partition)
            self.connected, wait_ms = True, _WAIT_MS
            is_backlog = sum(len(answer.data) for answer in fetched.values()) > _BACKLOG_BYTES
            if not is_backlog and (pause := self._commit_due - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.is_awaited.wait(), pause)

    async def _refuse_if_lost(self, reader: Reader, offsets: dict[Partition, int], layout: Layout) -> None:
        for partition, offset in offsets.items():
            first, end = await reader.offset(partition, FIRST), await reader.offset(partition, END)
            if not first <= offset <= end and await self._cluster.refresh() is layout:
                raise Refusal(
                    f"History has expired: the ledger needs {partition} from offset {offset}, and Kafka holds "
                    f"{first} to {end}. What this server shows is incomplete, so it takes no events and opens no "
                    "gate. Start it on a newer backup, which `tallystick backup` makes from a running server's "
                    "folder. If there is none, see docs/recipes/operating.md."
                )

    async def _append(self, lines: list[bytes], positions: dict[str, int]) -> None:
        async with self._storing:
            pause = min(_LEAST_PAUSE_SECONDS + len(lines) * _PAUSE_SECONDS_A_LINE, _MOST_PAUSE_SECONDS)
            self._commit_due = time.monotonic() + pause
            storing = asyncio.ensure_future(asyncio.to_thread(self._store_or_sift, lines, positions))
            try:
                await asyncio.shield(storing)
            finally:
                # The offsets are read again after a failure, and that must not overtake this commit.
                await asyncio.wait([storing])

    def _store_or_sift(self, lines: list[bytes], positions: dict[str, int]) -> None:
        try:
            self._store.append(lines, positions)
        except Exception as error:
            # The store knows an entry by how it starts, and keeps whatever starts otherwise as a stray.
            sifted = [line if _is_entry(line) else b" " + line for line in lines]
            if sifted == lines:
                raise LedgerError(f"The ledger could not store entries: {error}") from error
            self._store.append(sifted, positions)


def positions_at(layout: Layout, ends: dict[Partition, int]) -> dict[str, int]:
    """What a ledger stores that holds the public topics up to these offsets."""
    public = {_key(p, layout): end for p, end in ends.items() if p.topic in layout.topics.outputs.values()}
    return {_origin_of(layout): 1} | public


def _origin_of(layout: Layout) -> str:
    return f"{_ORIGIN}{layout.topics.prefix} {layout.ids[layout.topics.states['runs']]}"


def _key(partition: Partition, layout: Layout) -> str:
    """With the topic's id in it, a topic that was made again is read from its start."""
    return f"kafka {partition} {layout.ids[partition.topic]}"


def _in_commits(fetched: dict[Partition, Fetched]) -> Iterator[tuple[list[bytes], dict[Partition, int]]]:
    lines: list[bytes] = []
    ends: dict[Partition, int] = {}
    size = 0
    for partition, answer in fetched.items():
        for span in answer.spans() if answer.data else ():
            values = [record.value for record in span.records if record.value]
            lines += values
            size += sum(map(len, values))
            ends[partition] = span.end
            if size >= _COMMIT_BYTES:
                yield lines, ends
                lines, ends, size = [], {}, 0
    yield lines, ends


def _is_entry(line: bytes) -> bool:
    try:
        document = entries.upgraded(line)
        return document is not None and bool(msgspec.convert(document, entries.MODELS[document["entry"]]))
    except formats.NewerFormat:
        return True
    except msgspec.ValidationError:
        return False
