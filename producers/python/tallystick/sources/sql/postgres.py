"""PostgreSQL 14 or later. Every branch must compile for every type, so each value goes by way of its text."""

from collections.abc import Sequence
from typing import Literal

from tallystick_schemas.figures.row_hashes import (
    DAY_MICROSECONDS,
    LARGEST_WHOLE_FLOAT,
    NULL,
    SALT,
    SMALLEST_PLAIN_FLOAT,
)
from tallystick_schemas.figures.sketches import NO_INTEGER, PARTS, TEXT_KEY_BYTES, WORD, Sketch

_FLOATS = ("float4", "float8")
_EXACT = ("int2", "int4", "int8", "numeric")
_MOMENTS = ("timestamp", "timestamptz")


class Postgres:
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
            f"WHEN {self.present(x)} THEN {x}::text END"
        )
        spelled = f"""rtrim(rtrim(to_char({moment}, 'YYYY-MM-DD"T"HH24:MI:SS.US'), '0'), '.')"""
        return f'coalesce(trim_scale({number})::text, {spelled}, {which}({text} COLLATE "C"))'

    def field(self, x: str) -> str:
        microseconds = f"(extract(epoch FROM {_in_utc(x)}) * 1000000)::bigint"
        day = DAY_MICROSECONDS
        text = f"format('%s', {x})"  # A cast would drop the blanks that pad a char(n), which a driver keeps.
        return (
            f"CASE WHEN NOT {self.present(x)} THEN NULL "
            f"WHEN {_is(x, 'int2', 'int4', 'int8')} THEN {x}::text "
            f"WHEN {_is(x, 'numeric')} AND {x}::text NOT LIKE '%Infinity' THEN trim_scale({x}::text::numeric)::text "
            f"WHEN {_is(x, *_FLOATS, 'numeric')} THEN {_float(_double(x))} "
            f"WHEN {_is(x, 'bool')} THEN {x}::text::bool::int::text "
            f"WHEN {_is(x, 'date', *_MOMENTS)} AND {x}::text LIKE '%infinity' THEN {x}::text "
            f"WHEN {_is(x, 'date')} THEN ({x}::text::date - DATE '1970-01-01')::text "
            f"WHEN {_is(x, *_MOMENTS)} THEN "
            f"(CASE WHEN {microseconds} % {day} = 0 THEN {microseconds} / {day} ELSE {microseconds} END)::text "
            f"WHEN {_is(x, 'time')} THEN (extract(epoch FROM {x}::text::time) * 1000000)::bigint::text "
            f"WHEN {_is(x, 'bytea')} THEN 'x' || encode({x}::text::bytea, 'hex') "
            f"ELSE octet_length({_utf8(text)}) || ':' || {text} END"
        )

    def hash_steps(self, fields: Sequence[str]) -> tuple[str, str]:
        return _digest(fields), _unsigned(_turned("{0}"))

    def sketch_steps(self, blank: Sketch, fields: Sequence[str]) -> list[str]:
        key = [fields[place] for place in blank.key]
        if blank.mode == "hash":
            value, limbs = _digest(key), [_unsigned(_turned("k"))]
        elif blank.mode == "int":
            whole = "CASE WHEN k ~ '^-?[0-9]+$' THEN k::numeric END"
            value, limbs = key[0], [f"CASE WHEN abs({whole}) < {NO_INTEGER} THEN {whole} ELSE {NO_INTEGER} END"]
        else:
            raw = _utf8(_joined(key))
            digits = (
                f"CASE WHEN octet_length({raw}) <= {TEXT_KEY_BYTES} THEN encode({raw}, 'hex') "
                f"ELSE 'fe' || left({_digest(key)}, 16) END"
            )
            value = f"rpad({digits}, {2 * TEXT_KEY_BYTES}, '0')"
            limbs = [_unsigned(f"substr(k, {start}, 16)") for start in range(1, 2 * TEXT_KEY_BYTES, 16)]
        lanes = [f"w{n}" for n in range(1 + len(limbs))]
        places = [f"(h >> {16 * part}) & {blank.width - 1} AS i{part}" for part in range(PARTS)]
        check = f"((((h >> 33) & {WORD // 2 - 1}) * ((h & {WORD - 1}) >> 1)) >> 15) & {WORD - 1} AS c"
        return [
            f"{_digest(fields)} AS d, {value} AS k",
            ", ".join([f"{_signed(_turned('d'))} AS h", *(f"{limb} AS w{n}" for n, limb in enumerate(limbs, 1))]),
            ", ".join([*places, check, f"CASE WHEN h < 0 THEN h + {2**64} ELSE h END AS w0", *lanes[1:]]),
            ", ".join(["i0, i1, i2, i3, count(*) AS n, sum(c) AS c", *(f"sum({w}) AS {w}" for w in lanes)]),
        ]


def _is(x: str, *types: str) -> str:
    """`coalesce` turns a domain into its base type."""
    listed = ", ".join(f"'{name}'::regtype" for name in types)
    return f"pg_typeof(coalesce({x}, NULL)) IN ({listed})"


def _double(x: str) -> str:
    return f"(CASE WHEN {_is(x, 'float4')} THEN {x}::text::float4::float8 ELSE {x}::text::float8 END)"


def _float(x: str) -> str:
    """A cast to numeric keeps 15 digits."""
    return (
        f"CASE WHEN abs({x}) < {LARGEST_WHOLE_FLOAT!r} AND {x} = trunc({x}) THEN {x}::bigint::text "
        f"WHEN CASE WHEN abs({x}) >= {SMALLEST_PLAIN_FLOAT!r} AND abs({x}) < 1e15 THEN {x}::numeric::float8 = {x} END "
        f"THEN trim_scale({x}::numeric)::text ELSE 'f' || {_signed(_hex(f'float8send({x})'))} END"
    )


def _in_utc(x: str) -> str:
    zoned = f"{x}::text::timestamptz AT TIME ZONE 'UTC'"
    return f"(CASE WHEN {_is(x, 'timestamptz')} THEN {zoned} ELSE {x}::text::timestamp END)"


def _utf8(text: str) -> str:
    return f"convert_to({text}, 'UTF8')"


def _hex(raw: str) -> str:
    return f"encode({raw}, 'hex')"


def _joined(fields: Sequence[str]) -> str:
    return "array_to_string(ARRAY[" + ", ".join(fields) + f"], '|', '{NULL}')"


def _digest(fields: Sequence[str]) -> str:
    return f"md5({_utf8(_joined([repr(SALT), *fields]))})"


def _turned(digest: str) -> str:
    """The hash is little-endian."""
    return " || ".join(f"substr({digest}, {start}, 2)" for start in range(15, 0, -2))


def _signed(digits: str) -> str:
    return f"('x' || {digits})::bit(64)::bigint"


def _unsigned(digits: str) -> str:
    return f"(({_signed(digits)} + {2**64}) % {2**64})"
