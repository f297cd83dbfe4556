"""DuckDB for `pushdown`. It folds each test of a type away before it runs."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

from tallystick.measuring import row_sql
from tallystick_schemas.figures.sketches import Sketch

_CASTS = {
    "integer": "VARCHAR",
    "boolean": "BOOLEAN",
    "float": "DOUBLE",
    "text": "VARCHAR",
    "date": "DATE",
    "nanoseconds": "TIMESTAMP_NS",
    "time": "TIME",
    "bytes": "BLOB",
}
_ZONED = "TIMESTAMP(TZ_NS| WITH TIME ZONE)"


class PrintedDuckDB:
    fence = pinning = ""

    def quoted(self, name: str) -> str:
        return row_sql.quoted(name)

    def literal(self, text: str) -> str:
        return row_sql.literal(text)

    def present(self, x: str) -> str:
        return f"if({_is(x, 'float')}, NOT isnan(try({x})::DOUBLE), {x} IS NOT NULL)"

    def number(self, x: str) -> str:
        return f"if({self.present(x)}, {x}, NULL)"

    def total(self, x: str, term: str) -> str:
        is_float = f"bool_or({_is(x, 'float')})"
        return f"if({is_float}, fsum({term}::DOUBLE)::VARCHAR, sum({term})::VARCHAR)"

    def float_bits(self, x: str) -> str:
        return f"CASE typeof({x}) WHEN 'FLOAT' THEN 32 WHEN 'DOUBLE' THEN 64 END"

    def extreme(self, x: str, which: Literal["min", "max"]) -> str:
        value = f"{which}({self.number(x)})"
        moment = f"rtrim(rtrim(strftime({_in_utc(value)}, '%Y-%m-%dT%H:%M:%S.%f'), '0'), '.')"
        return (
            f"CASE WHEN starts_with(typeof({value}), 'TIMESTAMP') THEN {moment} "
            f"WHEN {_is(value, 'float')} THEN {value}::DOUBLE::VARCHAR "
            f"WHEN {_is(value, 'text')} THEN {which}({x}::VARCHAR) "
            f"WHEN {_is(value, 'bytes')} THEN lower(hex({value}::BLOB)) ELSE {value}::VARCHAR END"
        )

    def field(self, x: str) -> str:
        texts = {form: row_sql.field(f"(try({x})::{dtype})", form) for form, dtype in _CASTS.items()}
        digits = rf"regexp_replace({x}::VARCHAR, '^(-?)\.', '\10.')"
        texts["decimal"] = f"if(contains({x}::VARCHAR, '.'), rtrim(rtrim({digits}, '0'), '.'), {x}::VARCHAR)"
        texts["timestamp"] = row_sql.field(_in_utc(x), "timestamp")
        cases = " ".join(f"WHEN {_is(x, form)} THEN {text}" for form, text in texts.items())
        return f"CASE {cases} ELSE error('engines do not agree on the text of ' || typeof({x}) || '; cast it') END"

    def hash_steps(self, fields: Sequence[str]) -> tuple[str, str]:
        return row_sql.hashed(fields), "{0}"

    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        *steps, sums = row_sql.sketch_steps(blank, fields)
        hashes = reduce(lambda inner, step: f"(SELECT {step}\n  FROM {inner}) AS step", steps, rows)
        return f"SELECT {row_sql.place(blank)}, {sums}\n  FROM {hashes}\n  GROUP BY {row_sql.GROUPS}"


def _is(x: str, form: str) -> str:
    return f"regexp_full_match(typeof({x}), '{row_sql.FORMS[form]}')"


def _in_utc(x: str) -> str:
    zoned = f"make_timestamp(epoch_us({x}::TIMESTAMPTZ))"
    return f"if(regexp_full_match(typeof({x}), '{_ZONED}'), {zoned}, {x}::TIMESTAMP)"
