"""CSV and JSON lines hold only text. A fingerprint reads each column as the job that loads the file would."""

import duckdb

from tallystick.measuring import row_sql
from tallystick_schemas.figures.row_hashes import FLOAT_DIGITS

_WHOLE = r"-?(?:0|[1-9][0-9]*)"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?"
_DIGITS_OF_A_FLOAT = 17


def field(relation: duckdb.DuckDBPyRelation, text: str, number: str) -> tuple[str, str]:
    """The SQL of a column's field text, and what the column was taken for. `number` is it without separators.

    A number with a zero in front, such as 007, is a code, so it leaves its column text.
    """
    zoned = rf"regexp_matches({text}, ':.*[-+Z]')"
    moment = f"if({zoned}, try_cast({text} AS TIMESTAMPTZ) AT TIME ZONE 'UTC', try_cast({text} AS TIMESTAMP))"
    digits = f"strlen(trim(replace({number}, '.', ''), '-0'))"
    tests = [
        rf"regexp_full_match({number}, '{_WHOLE}(?:\.[0-9]+)?')",
        rf"regexp_full_match({number}, '{_WHOLE}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|NaN|-?(?:inf|Infinity)')",
        f"NOT contains({number}, '.') OR {digits} <= {_DIGITS_OF_A_FLOAT}",
        f"contains({number}, '.') OR strlen({number}) <= {FLOAT_DIGITS}",
        f"lower({text}) IN ('true', 'false')",
        rf"regexp_full_match({text}, '{_DAY}(?:[ T]{_CLOCK}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)?)?') "
        f"AND {moment} IS NOT NULL",
    ]
    present = relation.filter(f"{text} IS NOT NULL")
    ((plain, numeric, *fits, boolean, timed),) = present.aggregate(
        ", ".join(f"bool_and({t})" for t in tests)
    ).fetchall()
    if plain and not all(fits):
        bare = f"if(contains({number}, '.'), rtrim(rtrim({number}, '0'), '.'), {number})"
        return f"if({bare} = '-0', '0', {bare})", "numbers"
    if numeric:
        return row_sql.field(f"try_cast({number} AS DOUBLE)", "float"), "numbers"
    if boolean:
        return row_sql.field(f"(lower({text}) = 'true')", "boolean"), "booleans"
    if timed:
        return row_sql.field(moment, "timestamp"), "times"
    return row_sql.field(text, "text"), "text"
