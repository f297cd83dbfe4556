"""PostgreSQL 14 or later. A timestamp has no zone, or else the session's is UTC."""

from collections.abc import Sequence
from functools import reduce

from tallystick.measuring import floats, row_sql
from tallystick.sources.sql.dialect import Dialect
from tallystick_schemas.figures.row_hashes import (
    DAY_MICROSECONDS,
    LARGEST_WHOLE_FLOAT,
    NULL,
    SALT,
    SMALLEST_PLAIN_FLOAT,
)
from tallystick_schemas.figures.sketches import NO_INTEGER, PARTS, TEXT_KEY_BYTES, WORD, Sketch

# It stops PostgreSQL from copying a costly expression into each place that names it.
FENCE = " OFFSET 0"

_TOP_BIT = f"(-{2**63 - 1} - 1)"
_LOW_NIBBLES = 0x0F0F0F0F0F0F0F0F


class Postgres(Dialect):
    name = "PostgreSQL"
    arithmetic = floats.Arithmetic(
        absolute="abs({})".format,
        truncate="trunc({})".format,
        nearby_whole="trunc({})".format,
        times=lambda x, factor: f"({x} * '{factor!r}'::float8)",
        minus="({} - {})".format,
    )

    def field(self, x: str, form: str) -> str:
        match form:
            case "integer":
                return f"{x}::text"
            case "boolean":
                return f"{x}::int::text"
            case "decimal":
                infinite = f"'f' || {_bits(f'{x}::float8')}"
                return f"CASE WHEN abs({x}) = 'Infinity' THEN {infinite} ELSE trim_scale({x})::text END"
            case "float":
                return _float(x)
            case "date":
                return f"CASE WHEN isfinite({x}) THEN {_days(x)} ELSE {x}::text END"
            case "timestamp":
                return (
                    f"CASE WHEN NOT isfinite({x}) THEN {x}::text WHEN {x}::time = '00:00' THEN {_days(x)} "
                    f"ELSE {_microseconds(x)}::text END"
                )
            case "time":
                return f"{_microseconds(x)}::text"
            case "interval":  # With every month as 30 days, which is how it compares them.
                months = f"(extract(year FROM {x}) * 12 + extract(month FROM {x}))::bigint"
                rest = _microseconds(f"{x} - date_trunc('month', {x})")
                return f"({months} * {30 * DAY_MICROSECONDS} + {rest})::text"
            case "bytes":
                return f"'x' || {_hex(x)}"
        return f"""octet_length({_utf8(x)}) || ':' || {x} COLLATE "C\""""

    def joined(self, fields: Sequence[str]) -> str:
        return "array_to_string(ARRAY[" + ", ".join(fields) + f"], '|', '{NULL}')"

    def hashed(self, fields: Sequence[str]) -> str:
        reversed_hash, row_hash = self.hash_steps(fields)
        return f"(SELECT {row_hash.format('r')} FROM (SELECT {reversed_hash} AS r{FENCE}) AS digest)"

    def hash_steps(self, fields: Sequence[str]) -> tuple[str, str]:
        """What is worked out once for a row, and its hash in terms of that as `{0}`."""
        return self._reversed(fields), f"(({_swapped('{0}')} # {_TOP_BIT})::numeric + {2**63})"

    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        """With its top bit flipped, an unsigned hash can be added as a bigint, which spares a numeric a row."""
        key, limbs = self._key([fields[place] for place in blank.key], blank)
        places = [f"((h >> {16 * part}) & {blank.width - 1})::int AS i{part}" for part in range(PARTS)]
        check = f"((((h >> 33) & {WORD // 2 - 1}) * ((h & {WORD - 1}) >> 1)) >> 15) & {WORD - 1} AS c"
        lanes = [f"w{n}" for n in range(1 + len(limbs))]
        steps = [
            f"{self._reversed(fields)} AS r, {key} AS k",
            ", ".join([f"{_swapped('r')} AS h", *(f"{limb} AS w{n}" for n, limb in enumerate(limbs, 1))]),
            ", ".join([*places, check, "h AS w0", *lanes[1:]]),
        ]
        hashes = reduce(lambda inner, step: f"(SELECT {step}\n  FROM {inner}{FENCE}) AS step", steps, rows)
        sums = [f"sum({w} # {_TOP_BIT}) + count(*) * {2**63} AS {w}" for w in lanes]
        if blank.mode == "int":
            sums[1] = "sum(w1) AS w1"
        cell = ", ".join([row_sql.place(blank), "count(*) AS n", "sum(c) AS c", *sums])
        return f"SELECT {cell}\n  FROM {hashes}\n  GROUP BY {row_sql.GROUPS}"

    def text(self, number: str) -> str:
        return f"({number})::text"

    def widened(self, number: str, form: str) -> str:
        return f"{number}::numeric"

    def extreme(self, x: str, form: str, which: str) -> str:
        match form:
            case "boolean":
                return f"{which}({x}::int)::boolean"
            case "bytes":
                return f"""decode({which}({_hex(x)} COLLATE "C"), 'hex')"""
        return f"{which}({self.group_key(x, form)[0]})"

    def group_key(self, x: str, form: str) -> tuple[str, str]:
        key = f'{x} COLLATE "C"' if form == "text" else x
        return key, key

    def trimmed(self, text: str) -> str:
        return f"btrim({text})"

    def rounded(self, number: str, form: str, places: int) -> str:
        exact = f"round({number}::text::numeric, {places})"
        return f"{exact}::float8" if form == "float" else exact

    def cut(self, x: str, form: str, microseconds: int) -> str:
        rest = f"extract(microseconds FROM {x})::bigint % {microseconds}"
        return f"({x} - coalesce({rest}, 0) * interval '1 microsecond')"

    def _digest(self, fields: Sequence[str]) -> str:
        return f"left(md5({_utf8(self.joined([repr(SALT), *fields]))}), 16)"

    def _reversed(self, fields: Sequence[str]) -> str:
        """The hash is little-endian. Reversing its digits leaves only the halves of each byte to swap."""
        return _signed(f"reverse({self._digest(fields)})")

    def _key(self, fields: Sequence[str], blank: Sketch) -> tuple[str, list[str]]:
        """What is worked out once for a key, and its limbs in terms of that as `k`."""
        if blank.mode == "hash":
            return self._reversed(fields), [_swapped("k")]
        if blank.mode == "int":
            whole = "CASE WHEN k ~ '^-?[0-9]+$' THEN k::numeric END"
            return fields[0], [f"CASE WHEN abs({whole}) < {NO_INTEGER} THEN k::bigint ELSE {NO_INTEGER} END"]
        raw = _utf8(self.joined(fields))
        digits = f"CASE WHEN length({raw}) <= {TEXT_KEY_BYTES} THEN {_hex(raw)} ELSE 'fe' || {self._digest(fields)} END"
        limbs = [_signed(f"substr(k, {start}, 16)") for start in range(1, 2 * TEXT_KEY_BYTES, 16)]
        return f"rpad({digits}, {2 * TEXT_KEY_BYTES}, '0')", limbs


def _float(x: str) -> str:
    """A cast to numeric keeps 15 digits."""
    return (
        f"CASE WHEN abs({x}) < {LARGEST_WHOLE_FLOAT!r} AND {x} = trunc({x}) THEN {x}::bigint::text "
        f"WHEN CASE WHEN abs({x}) >= {SMALLEST_PLAIN_FLOAT!r} AND abs({x}) < 1e15 THEN {x}::numeric::float8 = {x} END "
        f"THEN trim_scale({x}::numeric)::text ELSE 'f' || {_bits(x)} END"
    )


def _bits(x: str) -> str:
    return _signed(_hex(f"float8send({x})"))


def _days(x: str) -> str:
    return f"({x}::date - DATE '1970-01-01')::text"


def _microseconds(x: str) -> str:
    return f"(extract(epoch FROM {x}) * 1000000)::bigint"


def _utf8(text: str) -> str:
    return f"convert_to({text}, 'UTF8')"


def _hex(raw: str) -> str:
    return f"encode({raw}, 'hex')"


def _signed(digits: str) -> str:
    return f"('x' || {digits})::bit(64)::bigint"


def _swapped(bits: str) -> str:
    return f"((({bits} >> 4) & {_LOW_NIBBLES}) | (({bits} & {_LOW_NIBBLES}) << 4))"
