"""One table for each kind of entry, with the columns of its model. Rows are only ever added, in the order of `n`."""

import json
from functools import cache
from typing import Any, NamedTuple

from tallystick_schemas import entries

_LONG_TEXT = {"body", "message", "info", "params"}
_SCALARS = {"integer": "bigint", "boolean": "boolean", "string": "varchar", "array": "varchar[]", "object": "json"}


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
        """Takes the last `n` so far, and the entries as JSON lines. DuckDB parses them far faster than Python."""
        return (
            f'insert into entry."{self.name}" by name '
            f"select $1::bigint + place as n, unnest(from_json(line, '{json.dumps(self.columns)}')) "
            "from unnest(string_split($2, chr(10))) with ordinality as lines (line, place)"
        )


@cache
def tables() -> dict[str, Table]:
    found = {kind: Table(kind, _columns(model.model_json_schema())) for kind, model in entries.MODELS.items()}
    # The events of no run are few and are read often, so they are kept apart from the many.
    return found | {"statement": Table("statement", found["event"].columns)}


def _columns(schema: dict[str, Any]) -> dict[str, str]:
    return {name: _type(field) for name, field in schema["properties"].items() if name not in ("entry", "format")}


def _type(field: dict[str, Any]) -> str:
    field = field.get("anyOf", [field])[0]
    return "timestamp" if field.get("format") == "date-time" else _SCALARS[field["type"]]
