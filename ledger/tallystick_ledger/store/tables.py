"""One table for each kind of entry, with the columns of its model. Rows are added in the order of `n`."""

import json
from functools import cache
from typing import NamedTuple

from msgspec import inspect, structs

from tallystick_ledger.store import receipts
from tallystick_schemas import entries

_LONG_TEXT = {"body", "message", "info", "params"}
_TYPES = {
    inspect.IntType: "bigint",
    inspect.BoolType: "boolean",
    inspect.StrType: "varchar",
    inspect.LiteralType: "varchar",
}


class Table(NamedTuple):
    name: str
    columns: dict[str, str]

    def create(self, present: set[str]) -> list[str]:
        """Statements that make the table, or give an older one the columns that were added since."""
        if present:
            absent = {name: kind for name, kind in self.columns.items() if name not in present}
            return [f'alter table entry."{self.name}" add column "{name}" {kind}' for name, kind in absent.items()]
        columns = [
            f'"{name}" {kind}' + (" using compression zstd" if name in _LONG_TEXT else "")
            for name, kind in self.columns.items()
        ]
        return [f'create table entry."{self.name}" (n bigint, {", ".join(columns)})']

    def insert(self) -> str:
        """Takes the last `n` so far, how many entries follow, and those as JSON lines."""
        return (
            f'insert into entry."{self.name}" by name '
            f"select $1::bigint + place as n, unnest(from_json(line, '{json.dumps(self.columns)}')) "
            "from (select unnest(generate_series(1, $2::bigint)) as place, "
            "unnest(string_split($3::varchar, chr(10))) as line)"
        )


@cache
def tables() -> dict[str, Table]:
    found = {kind: Table(kind, _columns(model)) for kind, model in (entries.MODELS | receipts.MODELS).items()}
    # The events of no run are few and are read often, so they are kept apart from the many.
    return found | {"statement": Table("statement", found["event"].columns)}


def _columns(model: type[entries.BaseEntry]) -> dict[str, str]:
    fields = [field for field in structs.fields(model) if field.name not in ("entry", "format")]
    return {field.name: _type(inspect.type_info(field.type)) for field in fields}


def _type(info: inspect.Type) -> str:
    match info:
        case inspect.UnionType(types=(first, *_)):
            return _type(first)
        case inspect.Metadata(extra_json_schema={"format": "date-time"}):
            return "timestamp"
        case inspect.Metadata(type=inner):
            return _type(inner)
        case inspect.ListType(item_type=inspect.StrType() | inspect.LiteralType()):
            return "varchar[]"
    return _TYPES.get(type(info), "json")
