"""When a column differs by detail that a copy loses by design, say so and name the option."""

import shlex
from collections.abc import Iterator, Sequence

from tallystick.measuring import row_sql
from tallystick.reconciling import aligning
from tallystick.reconciling.aligning import FLOATS, TIMES, Way
from tallystick.reconciling.comparing import Comparison, comparands
from tallystick.reconciling.terms import MICROSECONDS, MOST_PLACES, Leeway
from tallystick.sources.operands import NUMBERS, Operand, rows_of

_ENOUGH = 0.9
"""The share of a column's differences that an option must explain. True faults may lie among them."""
_MOST_COLUMNS = 20
_FLOAT_NOISE = (12, 9, 6)
_OF_TEXT = (
    ("blanks at the ends", "--trim", Leeway(trim=True)),
    ("empty text against null", "--empty-as-null", Leeway(empty_as_null=True)),
)
_QUARTER_HOUR = 900 * MICROSECONDS["s"]
_SPELLINGS = dict.fromkeys(NUMBERS, "a number. If that is how they are spelled, see --decimal, --null and --type.") | {
    "date": "a date such as 2026-03-31. If they mean null, see --null.",
    "timestamp": "a time such as 2026-03-31 12:00:00. If they mean null, see --null.",
}

Candidate = tuple[str, str, list[Way]]


def hints(found: Comparison, whole: Sequence[str], names: Sequence[str], changes: Sequence[int]) -> Iterator[str]:
    """`whole` are the tables of all the rows."""
    yield from _of_the_key(found)
    worst = sorted((n for n, count in enumerate(changes) if count), key=lambda n: -changes[n])[:_MOST_COLUMNS]
    for n in worst:
        # A single 10.04 against 10.00 is no rounding, so what the pairs suggest must hold for the whole column.
        if _explained(found, [found.pairs] * 2, n, names[n], changes[n]) and (
            hint := _explained(found, whole, n, names[n], changes[n])
        ):
            yield hint
        elif hint := _of_the_spelling(found, found.ways[n], changes[n]) or _of_the_zone(
            found, found.ways[n], changes[n]
        ):
            yield f"In {names[n]}, {hint}"


def _explained(found: Comparison, tables: Sequence[str], n: int, name: str, changes: int) -> str | None:
    for cause, option, ways in _candidates(found, tables, found.ways[n], name):
        count = changes - min(_count(found, way, _differs(way)) for way in ways)
        if count >= _ENOUGH * changes:
            which = "every difference comes" if count == changes else f"{count:,} of the {changes:,} differences come"
            return f"In {name}, {which} from {cause}. If that is by design, pass {option}"
    return None


def _candidates(found: Comparison, tables: Sequence[str], way: Way, name: str) -> Iterator[Candidate]:
    kinds = {operand.kind for operand in way}

    def least(sql: str) -> int:
        """Over the two sides, of the greatest value in each."""
        asked = (f"SELECT max({sql.format(o.field(), o.typed(o.value))}) FROM {rows_of(t, [o])}" for o, t in sides)
        return min(int(found.workspace.fetch(query)[0][0] or 0) for query in asked)

    sides: list[tuple[Operand, str]] = list(zip(way, tables, strict=True))
    if kinds == {"text"}:
        yield from ((cause, option, aligning.ways(way, None, leeway)) for cause, option, leeway in _OF_TEXT)
    elif kinds <= {*NUMBERS}:
        sides = [(aligning.as_printed(operand), table) for operand, table in sides]
        kept = least(f"if(starts_with({{0}}, 'f'), {MOST_PLACES}, strlen(split_part({{0}}, '.', 2)))")
        for places in [kept] if kept < MOST_PLACES else _FLOAT_NOISE if kinds & {*FLOATS} else []:
            option = "--round " + shlex.quote(f"{name}={places}")
            yield f"rounding to {places} decimal place(s)", option, aligning.ways(way, places, Leeway())
    elif kinds <= {*TIMES}:
        for unit, words in (("s", "seconds"), ("ms", "milliseconds")):
            if not least(f"abs(epoch_us({{1}}) % {MICROSECONDS[unit]})"):
                ways = aligning.ways(way, None, Leeway(time_precision=unit))
                yield f"times that are kept only in {words}", f"--time-precision {unit}", ways


def _differs(way: Way) -> str:
    return "{} IS DISTINCT FROM {}".format(*comparands(way))


def _count(found: Comparison, way: Way, test: str) -> int:
    """Among the changed records."""
    return int(found.workspace.fetch(f"SELECT count(*) FROM {rows_of(found.pairs, way)} WHERE {test}")[0][0])


def _of_the_spelling(found: Comparison, way: Way, changes: int) -> str | None:
    for side, operand in zip(("source", "target"), way, strict=True):
        if operand.is_read and operand.kind in _SPELLINGS:
            unread = f"{operand.field()} = {row_sql.field(operand.value, 'text')}"
            count = _count(found, way, f"{unread} AND {_differs(way)}")
            if count >= _ENOUGH * changes:
                return f"{count:,} value(s) of the {side} cannot be read as {_SPELLINGS[operand.kind]}"
    return None


def _of_the_zone(found: Comparison, way: Way, changes: int) -> str | None:
    """Summer time makes two shifts of one."""
    if changes < 2 or any(operand.kind != "timestamp" for operand in way):
        return None
    shift = "try(epoch_us({}) - epoch_us({}))".format(*(operand.typed(operand.value) for operand in way))
    is_zone = f"{shift} % {_QUARTER_HOUR} = 0 AND abs({shift}) BETWEEN 1 AND {14 * 4 * _QUARTER_HOUR}"
    ((count, shifts, hours),) = found.workspace.fetch(
        f"SELECT count(*), count(DISTINCT {shift}), max(abs({shift})) / {4 * _QUARTER_HOUR} "
        f"FROM {rows_of(found.pairs, way)} WHERE {is_zone}"
    )
    if count < _ENOUGH * changes or shifts > 2:
        return None
    return f"{count:,} times are {hours:g} h apart, as if in another zone. A time with no zone is read as UTC."


def _of_the_key(found: Comparison) -> Iterator[str]:
    """Padding in a key shows as records that are missing, and as many that are extra."""
    key, lost = found.ways[: found.keys], min(found.counts.get("missing", 0), found.counts.get("extra", 0))
    if lost and any(operand.kind == "text" for operand, _ in key):
        trimmed = [aligning.ways(way, None, Leeway(trim=True))[0] for way in key]
        counts = Comparison(found.workspace, found.tables, trimmed, found.keys, ()).counts
        if found.counts["missing"] - counts.get("missing", 0) >= _ENOUGH * lost:
            yield "Keys differ by blanks at the ends. If that is by design, pass --trim"
