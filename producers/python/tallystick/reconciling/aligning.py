"""Making two columns comparable: text is read as the other side's type, and lost detail is taken off both."""

from collections.abc import Sequence

from tallystick.measuring.row_sql import literal
from tallystick.reconciling.terms import MICROSECONDS, Leeway
from tallystick.sources.operands import NUMBERS, Held, Operand
from tallystick.sources.sql.dialect import Dialect

Way = tuple[Operand, Operand]
"""One reading of a pair of columns. Copies round in several ways, so the one that fits best is taken."""

FLOATS = ("float", "float32")
TIMES = ("timestamp", "time")

_OPEN = ("text", "untyped")
_DOCUMENTS = ("json", "nested")
_EXACT = "try_cast({0}::VARCHAR AS DECIMAL(38, 18))"
# Halves away from zero, as in SQL, and to the even digit. Then floats as Python rounds them, and as NumPy does.
_ROUNDINGS = (f"round({_EXACT}, {{1}})", f"round_even({_EXACT}, {{1}})")
_FLOAT_ROUNDINGS = ("printf('%.{1}f', {0}::DOUBLE)", "round_even({0}::DOUBLE * 1e{1}, 0) / 1e{1}")
_POINT_ZERO = literal(r'("(?:[^"\\]|\\.)*")|([0-9])\.0\b')


def kind_for(first: Held, second: Held) -> Held:
    """Of two untyped columns, from a guess at each. One bad value must not make a whole column text."""
    kinds = {first, second} - {"text"}
    if len(kinds) == 2:
        order: Sequence[Held] = ("decimal", "float", "integer", "timestamp", first)
        return next(kind for kind in order if kind in kinds)
    return kinds.pop() if kinds else "text"


def aligned(first: Operand, second: Operand) -> Way:
    if first.kind in _DOCUMENTS or second.kind in _DOCUMENTS:
        return _as_json(first), _as_json(second)
    return _towards(first, second), _towards(second, first)


def ways(way: Way, places: int | None, leeway: Leeway) -> list[Way]:
    first, second = way
    kinds = {first.kind, second.kind}
    if places is not None:
        roundings = _ROUNDINGS + (_FLOAT_ROUNDINGS if kinds & {*FLOATS} else ())
        return [(_rounded(first, how, places), _rounded(second, how, places)) for how in roundings]
    if leeway.time_precision != "us" and kinds & {*TIMES}:
        step = MICROSECONDS[leeway.time_precision]
        return [(_cut(first, leeway, up), _cut(second, leeway, up)) for up in (0, step // 2)]
    if "float32" in kinds and len(kinds) > 1:
        return [way, (as_printed(first), as_printed(second))]
    return [(_tidied(first, leeway), _tidied(second, leeway))]


def in_database(dialect: Dialect, sql: str, form: str, places: int | None, leeway: Leeway) -> str:
    """The first of the `ways`, in a database's own SQL."""
    if places is not None and form in ("decimal", "float"):
        return dialect.rounded(sql, form, places)
    if leeway.time_precision != "us" and form in (*TIMES, "interval"):
        return dialect.cut(sql, form, MICROSECONDS[leeway.time_precision])
    if form == "text":
        sql = dialect.trimmed(sql) if leeway.trim else sql
        return dialect.unless_empty(sql) if leeway.empty_as_null else sql
    return sql


def _towards(operand: Operand, other: Operand) -> Operand:
    if operand.kind in _OPEN:
        return operand.read_as(other.kind)
    if operand.kind == "bytes" and other.kind == "uuid":
        x = operand.sql
        return operand.as_text(f"coalesce(try({x}::UUID)::VARCHAR, {x}::VARCHAR)", "uuid", "uuid({})")
    return operand


def _as_json(operand: Operand) -> Operand:
    """With its keys in order, no spaces, and 1 for 1.0. Text that is no JSON stays as it is."""
    text = f"{operand.sql}::VARCHAR" if operand.type in ("VARCHAR", "JSON") else f"to_json({operand.sql})::VARCHAR"
    normal = rf"regexp_replace(try(json_normalize({text})), {_POINT_ZERO}, '\1\2', 'g')"
    return operand.as_text(f"coalesce({normal}, {text})", "text", "json({})")


def _rounded(operand: Operand, how: str, places: int) -> Operand:
    number = operand.typed(operand.sql)
    text = f"coalesce(try({how.format(number, places)})::VARCHAR, {operand.sql}::VARCHAR)"
    return operand.as_text(text, "decimal", f"round({{}},{places})")


def _cut(operand: Operand, leeway: Leeway, up: int) -> Operand:
    if operand.kind not in (*TIMES, "date") or operand.type == "DATE":
        return operand
    step, count = MICROSECONDS[leeway.time_precision], f"(try(epoch_us({operand.typed(operand.sql)})) + {up})"
    make = "to_microseconds" if operand.kind == "time" else "make_timestamp"
    text = f"coalesce({make}({count} - ({count} % {step} + {step}) % {step})::VARCHAR, {operand.sql}::VARCHAR)"
    return operand.as_text(text, "time" if operand.kind == "time" else "timestamp", f"{leeway.time_precision}({{}})")


def as_printed(operand: Operand) -> Operand:
    """A 32-bit float that was copied by way of its text: 0.1, and not 0.10000000149."""
    if operand.kind != "float32":
        return operand
    return operand.as_text(f"{operand.sql}::VARCHAR", "float", "printed({})")


def _tidied(operand: Operand, leeway: Leeway) -> Operand:
    is_text = operand.kind == "text" or (operand.is_read and operand.kind in NUMBERS and operand.mark != "{}")
    if leeway.trim and is_text:
        operand = operand.as_text(f"trim({operand.sql}::VARCHAR, ' ')", operand.kind, "trim({})")
    if leeway.empty_as_null and is_text:
        operand = operand.as_text(f"nullif({operand.sql}::VARCHAR, '')", operand.kind, "filled({})")
    return operand
