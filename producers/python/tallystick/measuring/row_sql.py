"""Row hashes and sketches as DuckDB's SQL. `tallystick_schemas.row_hashes` defines what they must give."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tallystick.errors import MeasureError
from tallystick_schemas.figures.row_hashes import (
    DAY_MICROSECONDS,
    LARGEST_WHOLE_FLOAT,
    NULL,
    SALT,
    SMALLEST_PLAIN_FLOAT,
)
from tallystick_schemas.figures.sketches import NO_INTEGER, PARTS, TEXT_KEY_BYTES, WORD, Sketch

GROUPS = "GROUPING SETS ((i0), (i1), (i2), (i3))"

FORMS = {
    "integer": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|.?NULL.?",
    "boolean": "BOOLEAN",
    "decimal": r"DECIMAL\(\d+, ?\d+\)",
    "float": "FLOAT|DOUBLE",
    "text": r"VARCHAR|UUID|JSON|ENUM\(.*\)",
    "date": "DATE",
    "nanoseconds": "TIMESTAMP_NS",
    "timestamp": "TIMESTAMP(_S|_MS|TZ_NS| WITH TIME ZONE)?",
    "time": "TIME(_NS)?",
    "bytes": "BLOB",
}
"""For each form of text, the types that have it."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def form_of(dtype: object) -> str:
    for form, types in FORMS.items():
        if re.fullmatch(types, str(dtype), re.DOTALL):
            return form
    raise no_common_text(dtype)


def no_common_text(dtype: object) -> MeasureError:
    return MeasureError(f"engines do not agree on the text of {dtype}. Name a field in it, or cast it.")


def field(x: str, form: str) -> str:
    """The text of one value, which is null for a null."""
    match form:
        case "text":
            return f"strlen({x}::VARCHAR)::VARCHAR || ':' || {x}::VARCHAR"
        case "boolean":
            return f"{x}::TINYINT::VARCHAR"
        case "decimal":
            return _decimal(x)
        case "float":
            return _float(f"{x}::DOUBLE")
        case "date":
            return _finite(x, f"({x} - DATE '1970-01-01')::VARCHAR")
        case "nanoseconds":
            return _finite(x, _instant(microseconds(x)))
        case "timestamp":
            return _finite(x, _instant(f"epoch_us({x})"))
        case "time":
            return f"epoch_us({x})::VARCHAR"
        case "bytes":
            return f"'x' || lower(hex({x}))"
    return f"{x}::VARCHAR"


def microseconds(x: str) -> str:
    """Of a time in nanoseconds, rounded down."""
    return f"(epoch_ns({x}) // 1000 - (epoch_ns({x}) % 1000 < 0)::BIGINT)"


def joined(fields: Iterable[str]) -> str:
    return "concat(" + ", '|', ".join(f"coalesce({text}, '{NULL}')" for text in fields) + ")"


def hashed(fields: Sequence[str]) -> str:
    """DuckDB's `md5_number_lower` is several times slower than this."""
    return f"(md5_number({joined([repr(SALT), *fields])}) & {2**64 - 1}::UHUGEINT)::UBIGINT"


def sketch_steps(blank: Sketch, fields: Sequence[str]) -> list[str]:
    """Select lists, each over the one before. The last is grouped by GROUPS, and gives rows for `filled`."""
    names = [f"f{place}" for place in range(len(fields))]
    key_steps, limbs = _key(blank, [names[place] for place in blank.key])
    places = [f"((h >> {16 * part}) & {blank.width - 1})::USMALLINT AS i{part}" for part in range(PARTS)]
    check = f"((((h >> 33) * ((h & {WORD - 1}) >> 1)) >> 15) & {WORD - 1})::BIGINT AS c"
    lanes = [f"{lane} AS w{n}" for n, lane in enumerate(["h", *limbs])]
    return [
        ", ".join(f"{text} AS {name}" for text, name in zip(fields, names, strict=True)),
        f"{hashed(names)} AS h, {key_steps[0]}",
        *(f"h, {step}" for step in key_steps[1:]),
        ", ".join([*places, check, *lanes]),
        ", ".join(["i0, i1, i2, i3, count(*) AS n, sum(c) AS c", *(f"sum(w{n}) AS w{n}" for n in range(len(lanes)))]),
    ]


def _key(blank: Sketch, fields: Sequence[str]) -> tuple[list[str], list[str]]:
    """Select lists that work the key out, and its limbs in terms of the last."""
    if blank.mode == "hash":
        return [f"{hashed(fields)} AS k"], ["k"]
    if blank.mode == "int":
        whole = f"CASE WHEN NOT contains({fields[0]}, '.') THEN try_cast({fields[0]} AS BIGINT) END AS k"
        return [whole], [f"CASE WHEN k > -{NO_INTEGER} AND k < {NO_INTEGER} THEN k ELSE {NO_INTEGER} END"]
    too_long = f"unhex('fe' || md5('{SALT}|' || t)[:16])"
    raw = f"if(strlen(t) <= {TEXT_KEY_BYTES}, encode(t), {too_long}) || unhex('{'00' * TEXT_KEY_BYTES}')"
    # Slices are what costs, so each takes 16 bytes. DuckDB 1 can make a number of them only through BIT.
    words = (
        "k[1:16]::BIT::UHUGEINT AS a, if(size > 16, k[17:32]::BIT::UHUGEINT, 0::UHUGEINT) AS b, "
        "if(size > 32, k[33:40]::BIT::UBIGINT, 0::UBIGINT) AS z"
    )
    halves = [f"({word} {half})::UBIGINT" for word in "ab" for half in (">> 64", f"& {2**64 - 1}::UHUGEINT")]
    return [f"{joined(fields)} AS t", f"strlen(t) AS size, {raw} AS k", words], [*halves, "z"]


def place(blank: Sketch) -> str:
    """The number of a cell, among rows that are grouped by GROUPS."""
    return "coalesce(" + ", ".join(f"{part * blank.width} + i{part}" for part in range(PARTS)) + ") AS place"


def filled(blank: Sketch, rows: Iterable[Sequence[Any]]) -> Sketch:
    """Each row has a place in one part and null for the other three, and then its cell's sums."""
    cells = blank.cells()
    for row in rows:
        part = next(part for part in range(PARTS) if row[part] is not None)
        cells[part * blank.width + int(row[part])] = [int(lane) for lane in row[PARTS:]]
    return blank.holding(cells)


def is_among(fields: Sequence[str], hashes: Iterable[int]) -> str:
    listed = ", ".join(f"{value}::UBIGINT" for value in sorted(hashes))
    return f"{hashed(fields)} IN ({listed})" if listed else "false"


def _decimal(x: str) -> str:
    """DuckDB prints no zero before the point if the type has no room for one."""
    digits = f"rtrim({x}::VARCHAR, '0')"
    return (
        f"CASE WHEN {x} = trunc({x}) THEN trunc({x})::HUGEINT::VARCHAR WHEN abs(trunc({x})) > 0 THEN {digits} "
        f"ELSE if({x} < 0, '-0', '0') || ltrim({digits}, '-0') END"
    )


def _float(x: str) -> str:
    """DuckDB prints the fewest digits that tell a float apart, and with no exponent from 0.0001 on."""
    text, size = f"{x}::VARCHAR", f"abs({x})"
    is_short = f"if({size} > 1, strlen({size}::VARCHAR) - 1, strlen(ltrim({text}, '-0.'))) <= 15"
    is_tiny = f"{size} >= {SMALLEST_PLAIN_FLOAT!r} AND {size} < 1e-4"
    return (
        f"CASE WHEN {x} = trunc({x}) AND {size} < {LARGEST_WHOLE_FLOAT!r} THEN {x}::BIGINT::VARCHAR "
        f"WHEN {size} >= 1e-4 AND {size} < 1e15 AND {is_short} THEN {text} "
        f"WHEN {is_tiny} AND printf('%.14e', {x})::DOUBLE = {x} "
        f"THEN rtrim({text}::DECIMAL(38, 30)::VARCHAR, '0') "
        f"WHEN NOT isnan({x}) THEN 'f' || {x}::BIT::BIGINT::VARCHAR END"
    )


def _instant(microseconds: str) -> str:
    day = DAY_MICROSECONDS
    return f"if({microseconds} % {day} = 0, {microseconds} // {day}, {microseconds})::VARCHAR"


def _finite(x: str, text: str) -> str:
    return f"CASE WHEN isfinite({x}) THEN {text} ELSE {x}::VARCHAR END"
