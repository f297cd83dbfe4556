"""Records of a topic, in a table of the workspace."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import msgspec

from tallystick.sources.files.parts import path_list
from tallystick.sources.kafka import values
from tallystick.sources.kafka.topic import Topic
from tallystick.sources.workspace import Workspace
from tallystick_schemas import limits
from tallystick_schemas.spans import Range

_BYTES_A_FILE = 16 << 20
_NESTED = frozenset({dict, list})
_encode_lines = msgspec.json.Encoder().encode_lines
_encode_nested = msgspec.json.Encoder(decimal_format="number").encode


class Kind(IntEnum):
    ROW = 0
    DELETION = 1
    UNREADABLE = 2
    """Its `k` says why."""
    EMPTY = 3
    """A tombstone that names no row."""


_ROW = int(Kind.ROW)  # An enum costs more than the rest of a line does.


class Records:
    """The table has a record's partition `p`, offset `o`, time `t`, `kind`, Kafka key `k` and list of values `v`."""

    def __init__(self, topic: Topic, workspace: Workspace) -> None:
        self.topic, self.workspace, self.table = topic, workspace, f"records_{workspace.new_path().name}"
        self.names: dict[str, None] = {}
        """Every field that has been seen, in the order of `v`."""
        self.nested: set[str] = set()
        self.holds_changes = False
        workspace.duck.execute(
            f"CREATE TABLE {self.table} (p INTEGER, o BIGINT, t BIGINT, kind TINYINT, k VARCHAR, v VARCHAR[])"
        )

    def take(self, ranges: Mapping[int, Range], most_bytes: float = float("inf")) -> dict[int, Range]:
        """Add these offsets, or as many as fit. Return those that were added. After an error, some may have been."""
        taken, lines, size = {}, bytearray(), 0
        for partition, records, reached in self.topic.read(ranges):
            lines += _encode_lines(self._lines(partition, records))
            taken[partition] = ranges[partition][0], reached
            if len(lines) >= _BYTES_A_FILE:
                size += self._insert(lines)
                self.workspace.progress(f"Reading {self.topic.label}, partition {partition} at offset {reached:,}")
                if size >= most_bytes:
                    break
        self._insert(lines)
        return taken

    def forget(self, where: str = "true") -> None:
        duck = self.workspace.duck
        if duck.execute(f"FROM {self.table} WHERE {where} LIMIT 1").fetchall():  # A DELETE would free no memory.
            duck.execute(f"CREATE OR REPLACE TABLE {self.table} AS FROM {self.table} WHERE NOT ({where})")

    def value(self, name: str) -> str:
        return f"v[{list(self.names).index(name) + 1}]" if name in self.names else "NULL::VARCHAR"

    def _lines(self, partition: int, records: Sequence[Any]) -> list[tuple[Any, ...]]:
        lines, names, is_compacted = [], self.names, self.topic.compaction_lag is not None
        for record in records:
            key = record.key.hex() if is_compacted and record.key is not None else None
            try:
                kind, row = self._row(record)
                if not row.keys() <= names.keys():
                    self._learn(row)
            except values.Unreadable as error:
                kind, key, row = (Kind.EMPTY, key, {}) if record.value is None else (Kind.UNREADABLE, str(error), {})
            if not _NESTED.isdisjoint(map(type, row.values())):
                row |= self._as_text(row)
            lines.append((partition, record.offset, record.timestamp, kind, key, *map(row.get, names)))
        return lines

    def _row(self, record: Any) -> tuple[int, values.Row]:
        if record.value is None:
            return Kind.DELETION, values.key_fields(record.key)
        found = values.read(record.value)
        if isinstance(found, dict):
            return _ROW, found
        self.holds_changes = True
        return Kind.DELETION if found.deletes else _ROW, found.row

    def _learn(self, row: values.Row) -> None:
        if len(row.keys() | self.names.keys()) > limits.MEASURES:
            raise values.Unreadable(f"an object that takes the topic past the limit of {limits.MEASURES:,} fields")
        self.names.update(dict.fromkeys(row))

    def _as_text(self, row: values.Row) -> dict[str, str]:
        texts = {name: _encode_nested(value).decode() for name, value in row.items() if type(value) in _NESTED}
        self.nested.update(texts)
        return texts

    def _insert(self, lines: bytearray) -> int:
        path, size = self.workspace.new_path(), len(lines)
        if size:
            path.write_bytes(lines)
            lines.clear()
            self.workspace.make_room(len(self.names))
            self.workspace.duck.execute(
                f"INSERT INTO {self.table} SELECT a[1], a[2], a[3], a[4], a[5], a[6:] FROM read_json("
                f"{path_list([path])}, format = 'newline_delimited', records = false, columns = {{a: 'VARCHAR[]'}}, "
                f"maximum_object_size = {max(size, _BYTES_A_FILE)}, hive_partitioning = false)"
            )
            path.unlink()
        return size
