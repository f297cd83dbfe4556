"""PostgreSQL for `pushdown`. Every branch must compile for every type, so each value goes by way of its text."""

from collections.abc import Sequence
from typing import Literal

from tallystick.measuring import row_sql
from tallystick.sources.sql.postgres import FENCE, Postgres
from tallystick_schemas.figures.sketches import Sketch

_FLOATS = ("float4", "float8")
_EXACT = ("int2", "int4", "int8", "numeric")
_MOMENTS = ("timestamp", "timestamptz")
_TYPED = Postgres()
_SETTINGS = {"extra_float_digits": "3", "DateStyle": "ISO", "IntervalStyle": "postgres", "client_encoding": "UTF8"}


class PrintedPostgres:
    fence = FENCE
    # A subquery that names no column runs once, before the first row. The settings end with the transaction.
    pinning = " WHERE (SELECT {}) <> ''".format(
        " || ".join(f"set_config('{name}', '{value}', true)" for name, value in _SETTINGS.items())
    )

    def quoted(self, name: str) -> str:
        return row_sql.quoted(name) if name.isascii() else "U&" + _escaped(row_sql.quoted(name), "\\+{:06X}")

    def literal(self, text: str) -> str:
        return "E" + _escaped(row_sql.literal(text), "\\U{:08X}")

    def present(self, x: str) -> str:
        return f"({x} IS NOT NULL AND NOT ({_is(x, *_FLOATS, 'numeric')} AND {x}::text = 'NaN'))"

    def number(self, x: str) -> str:
        return (
            f"nullif(CASE WHEN {_is(x, 'float4')} THEN {_double(x)}::text "
            f"ELSE nullif(btrim({x}::text, E' \\t\\r\\n'), '') END::numeric, 'NaN')"
        )

    def total(self, x: str, term: str) -> str:
        return f"trim_scale(round(sum({term}), 60))::text"

    def float_bits(self, x: str) -> str:
        return f"CASE WHEN {_is(x, 'float4')} THEN 32 WHEN {_is(x, 'float8')} THEN 64 END"

    def extreme(self, x: str, which: Literal["min", "max"]) -> str:
        number = f"{which}(CASE WHEN {_is(x, *_EXACT, *_FLOATS)} THEN {self.number(x)} END)"
        moment = f"{which}(CASE WHEN {_is(x, *_MOMENTS)} THEN {_in_utc(x)} END)"
        text = (
            f"CASE WHEN {_is(x, 'bytea')} THEN encode({x}::text::bytea, 'hex') "
            f"WHEN {_is(x, 'date')} THEN to_char({x}::text::date, 'YYYY-MM-DD') "
            f"WHEN {_is(x, 'bool')} THEN {x}::text WHEN {self.present(x)} THEN {_text(x)} END"
        )
        spelled = f"""rtrim(rtrim(to_char({moment}, 'YYYY-MM-DD"T"HH24:MI:SS.US'), '0'), '.')"""
        return f'coalesce(trim_scale({number})::text, {spelled}, {which}({text} COLLATE "C"))'

    def field(self, x: str) -> str:
        values = [
            (_is(x, *_EXACT), f"{x}::text::numeric", "decimal"),
            (_is(x, *_FLOATS), _double(x), "float"),
            (_is(x, "bool"), f"{x}::text::bool", "boolean"),
            (_is(x, "date"), f"{x}::text::date", "date"),
            (_is(x, *_MOMENTS), _in_utc(x), "timestamp"),
            (_is(x, "time"), f"{x}::text::time", "time"),
            (_is(x, "bytea"), f"{x}::text::bytea", "bytes"),
        ]
        cases = " ".join(f"WHEN {test} THEN {_TYPED.field(value, form)}" for test, value, form in values)
        return (
            f"CASE WHEN NOT {self.present(x)} THEN NULL WHEN {_is(x, 'int2', 'int4', 'int8')} THEN {x}::text "
            f"{cases} ELSE {_TYPED.field(_text(x), 'text')} END"
        )

    def hash_steps(self, fields: Sequence[str]) -> tuple[str, str]:
        return _TYPED.hash_steps(fields)

    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        return _TYPED.cells(rows, fields, blank)


def _escaped(text: str, escape: str) -> str:
    """In ASCII, which every encoding of a client reads alike."""
    return "".join(c if c.isascii() else escape.format(ord(c)) for c in text.replace("\\", "\\\\"))


def _text(x: str) -> str:
    """A cast would drop the blanks that pad a char(n), which a driver keeps."""
    return f"format('%s', {x})"


def _is(x: str, *types: str) -> str:
    """`coalesce` turns a domain into its base type."""
    listed = ", ".join(f"'{name}'::regtype" for name in types)
    return f"pg_typeof(coalesce({x}, NULL)) IN ({listed})"


def _double(x: str) -> str:
    return f"(CASE WHEN {_is(x, 'float4')} THEN {x}::text::float4::float8 ELSE {x}::text::float8 END)"


def _in_utc(x: str) -> str:
    zoned = f"{x}::text::timestamptz AT TIME ZONE 'UTC'"
    return f"(CASE WHEN {_is(x, 'timestamptz')} THEN {zoned} ELSE {x}::text::timestamp END)"
