"""The order of a move. Kafka takes everything in one transaction, and only then is the folder told, in another.

So whatever fails, the folder is either the embedded ledger that it was, or the follower of topics that hold it all.
"""

import asyncio
from collections.abc import Iterable
from contextlib import closing
from itertools import chain

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.ingest.embedded.commit import Committer
from tallystick_ledger.ingest.kafka import follower, forwarder, move_records
from tallystick_ledger.ingest.source import EMBEDDED, FED_BY, feed, topics_of
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tallystick_stream import logs
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.reader import END, open_reader
from tallystick_stream.kafka.records import Sends
from tallystick_stream.kafka.topics import Partition, Refusal
from tallystick_stream.kafka.writer import Writer, open_writer
from tallystick_stream.sqlite_state import Disk

_TRANSACTION_MS = 15 * 60 * 1000
"""The most that a broker allows by default."""
_SEND_SECONDS = 120
_UNCHANGED = "The folder is still an embedded ledger, as it was."


def move(folder: Folder, store: Store, bootstrap: str, prefix: str, partitions: int | None) -> None:
    """The caller holds the folder, and has folded its inbox."""
    feed(store, folder, EMBEDDED)
    logs.quiet_clients()
    with closing(Disk(folder.state, durable=True)) as state:
        inbox = Committer(state, store).positions()
        try:
            positions = asyncio.run(_publish(Cluster(bootstrap, prefix, partitions), store, state))
        except Refusal as refusal:
            raise LedgerError(f"{refusal} {_UNCHANGED}") from None
    forwarder.start_from(folder.path, inbox)
    store.set_fact(FED_BY, topics_of(prefix), positions)


async def _publish(cluster: Cluster, store: Store, state: Disk) -> dict[str, int]:
    try:
        layout = await cluster.refresh()
        topics = layout.topics
        names = [topics.events, *topics.states.values(), *topics.outputs.values()]
        # Taking this id aborts what an earlier attempt left open.
        settings = {"transactional_id": f"{topics.prefix}.move", "transaction_timeout_ms": _TRANSACTION_MS}
        async with open_writer(cluster.options, cluster.clock, names, **settings) as writer:
            ends = await _starts(cluster, layout, names)
            await writer.producer.begin_transaction()
            await _send(writer, chain(move_records.events(store, layout), move_records.history(store, layout)), ends)
            folded = move_records.route_position(layout, ends[Partition(topics.events, 0)])
            await _send(writer, chain([folded], move_records.state(state.items(), layout)), ends)
            await asyncio.wait_for(writer.producer.commit_transaction(), _SEND_SECONDS)
        return follower.positions_at(layout, ends)
    except (Refusal, LedgerError):
        raise
    except Exception as error:
        raise Refusal(f"{cluster.explain(error)}.") from None
    finally:
        cluster.close()


async def _send(writer: Writer, parts: Iterable[Sends], ends: dict[Partition, int]) -> None:
    """Move `ends` on. A worker that began meanwhile would miss some state, and an event sent meanwhile be skipped."""
    for sends in filter(None, parts):
        writer.extra.clear()
        for partition, last in (await asyncio.wait_for(writer.send(sends), _SEND_SECONDS)).items():
            if last + 1 != ends[partition] + len(sends[partition]) + writer.extra[partition]:
                await writer.producer.abort_transaction()
                raise Refusal(f"Something else wrote to {partition} during the move. Stop it, and use a new --prefix.")
            ends[partition] = last + 1


async def _starts(cluster: Cluster, layout: Layout, names: list[str]) -> dict[Partition, int]:
    """Where each partition ends. Only an aborted attempt may lie before that."""
    topics, starts = layout.topics, {}
    async with open_reader(cluster.options, names) as reader:
        for topic in names:
            count = layout.event_partitions if topic in (topics.events, topics.states["route"]) else layout.partitions
            for partition in (Partition(topic, number) for number in range(count)):
                starts[partition] = await reader.offset(partition, END)
                async for span in reader.read(partition, 0, starts[partition]):
                    if span.records:
                        raise Refusal(
                            f"{topic} already holds records, and two ledgers cannot be merged. Choose another "
                            f"--prefix, or delete the topics that start with {topics.prefix}. if nothing needs them."
                        )
    return starts
