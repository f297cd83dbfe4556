"""The records that make the topics look as if the workers had folded the folder's history themselves."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from tallystick_ledger.store import receipts
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.entry_lines import EntryLines, pages
from tallystick_schemas import entries, formats
from tallystick_schemas.limits import MIB
from tallystick_stream.fold.splitting import place_of
from tallystick_stream.kafka import large_values
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.position import POSITION, Cursor, Position
from tallystick_stream.kafka.records import Output, Sends
from tallystick_stream.kafka.topics import Partition

_BYTES_AT_ONCE = 8 * MIB


def history(store: Store, layout: Layout) -> Iterator[Sends]:
    """Every entry. Seals come last, since one commit may have numbered a seal before its run's last events."""
    source, output, size = EntryLines(store), Output(layout.topics, layout.partitions, None), 0
    for table in sorted(source.line.keys() - receipts.MODELS.keys(), key=lambda table: (table == "seal", table)):
        model = entries.MODELS["event" if table == "statement" else table]
        wanted = "run not in (select run from entry.seal)" if table == "progress" else "true"
        for start, end in pages(0, store.last_entry):
            for _, line in source.of(table, start, end, wanted):
                output.add_entries([entries.from_stored(model, line)])
                if (size := size + len(line)) > _BYTES_AT_ONCE:
                    yield output.take()
                    size = 0
    yield output.take()


def events(store: Store, layout: Layout) -> Iterator[Sends]:
    """The accepted events, so that the events topic too holds everything. One partition keeps their order."""
    sql = """
        select n, run, body from entry.event where n > $1 and n <= $2
        union all select n, run, body from entry.statement where n > $1 and n <= $2 order by n
    """
    source = EntryLines(store)
    for start, end in pages(0, store.last_entry):
        records = [(run and run.encode(), body.encode(), ()) for _, run, body in source.between(sql, start, end)]
        yield {Partition(layout.topics.events, 0): list(records)} if records else {}


def route_position(layout: Layout, offset: int) -> Sends:
    """The state record that starts the route stage at `offset`, after the events that are already folded."""
    position = Position(formats.STATE.current, layout.ids[layout.topics.events], Cursor(offset), [])
    return {Partition(layout.topics.states["route"], 0): [(POSITION, msgspec.json.encode(position), ())]}


def state(items: Iterator[tuple[bytes, bytes]], layout: Layout) -> Iterator[Sends]:
    sends: Sends = defaultdict(list)
    size = 0
    for key, value in items:
        if (place := place_of(key)) is not None:
            stage, shard = place
            records = [(*piece, ()) for piece in large_values.cut(key, value).items()]
            for number in range(layout.partitions) if shard is None else [shard % layout.partitions]:
                sends[Partition(layout.topics.states[stage], number)].extend(records)
            if (size := size + len(key) + len(value)) > _BYTES_AT_ONCE:
                yield sends
                sends, size = defaultdict(list), 0
    yield sends
