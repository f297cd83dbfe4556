"""Every measure, defined once for all engines. To add one, add a line to FUNCTIONS."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple, Protocol, Self

from tallystick.errors import MeasureError
from tallystick.measuring import floats, texts
from tallystick.measuring.names import Measure, parse
from tallystick.measuring.scan import Column, Later, Scan
from tallystick.measuring.totals import WIDE, How, Total
from tallystick_schemas import limits
from tallystick_schemas.figures import exact, sketches
from tallystick_schemas.figures.sketches import PRIME, Sketch

# Inside a list or a struct, engines hand these to Python in different forms, or Spark prints them in its own zone.
_NO_COMMON_TEXT = re.compile(
    r"(?i)\b(map|float|float32|timestamp\w*|datetime|binary|blob|interval|duration)(type)?\b(?![:'\"])"
)


class Result(Protocol):
    """A measure of some rows."""

    def plus(self, other: Self) -> Self: ...

    def text(self) -> str: ...


class Sum(NamedTuple):
    total: Total
    is_whole: bool = False

    def plus(self, other: "Sum") -> "Sum":
        return Sum(self.total.plus(other.total), self.is_whole)

    def text(self) -> str:
        total = self.total
        if not total.value.is_finite():
            return str(total.value).replace("-NaN", "NaN")
        if total.magnitude >= 10 ** (limits.DIGITS - 1) or total.value.adjusted() >= limits.DIGITS - 20:
            raise MeasureError("the total is too large to record exactly. Look for a huge value in the column.")
        text = exact.plain(WIDE.normalize(floats.rounded(total)))
        if len(text) > limits.DIGITS:
            raise MeasureError(f"the total needs more than {limits.DIGITS} digits. Round the column first.")
        return text


class Distinct(NamedTuple):
    """Chunks can share values, so a chunk's result keeps them."""

    number: int = 0
    seen: set[Any] | None = None

    def plus(self, other: "Distinct") -> "Distinct":
        if self.seen is not None:
            self.seen.update(other.seen or ())
        return self

    def text(self) -> str:
        return str(self.number if self.seen is None else len(self.seen))


class Extreme(NamedTuple):
    which: Literal["min", "max"]
    value: Any
    single: bool = False
    """It is a float of 32 bits."""

    def plus(self, other: "Extreme") -> "Extreme":
        return Extreme(self.which, extreme_of([self.value, other.value], self.which), self.single or other.single)

    def text(self) -> str:
        return texts.extreme_text(self.value)


class Fingerprint(NamedTuple):
    value: int = 0
    sketch: Sketch | None = None

    def plus(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.value + other.value, sketches.add([self.sketch, other.sketch]))

    def text(self) -> str:
        return str(self.value % PRIME)


def of_no_rows(measure: Measure) -> Result:
    if measure.function == "fingerprint":
        return Fingerprint(0, measure.sketch)
    return Extreme("min", None) if measure.function in ("min", "max") else Sum(Total())


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def extreme_of(values: Iterable[Any], which: Literal["min", "max"]) -> Any:
    try:
        return (min if which == "min" else max)((value for value in values if not is_missing(value)), default=None)
    except TypeError:
        raise MeasureError("the column mixes values that cannot be compared. Cast it to one type.") from None


def distinct_of(columns: Sequence[Iterable[list[Any]]]) -> set[Any]:
    rows = zip(*map(chain.from_iterable, columns), strict=True)
    return {tuple(map(_hashable, row)) for row in rows if not any(map(is_missing, row))}


def _hashable(value: Any) -> Any:
    return value if value.__hash__ else texts.hashed_text(value)


def _whole(answer: Later[int]) -> Later[Sum]:
    return lambda: Sum(Total.of(answer()), is_whole=True)


def _count(scan: Scan, columns: Sequence[Column]) -> Later[Sum]:
    return _whole(scan.count(columns[0]) if columns else scan.rows())


def _total(how: How, scan: Scan, columns: Sequence[Column]) -> Later[Sum]:
    (column,) = columns
    if column.kind == "null":
        return lambda: Sum(Total(), how.truncated)
    adders = {
        "integer": scan.exact_total,
        "decimal": scan.exact_total,
        "float": scan.float_total,
        "text": scan.text_total,
        "objects": scan.python_total,
    }
    if column.kind not in adders:
        raise MeasureError(f"the column is of type {column.type}, which cannot be added. Cast it, or use crc32.")
    total = adders[column.kind](column, how._replace(truncated=False) if column.kind == "integer" else how)
    return lambda: Sum(total(), how.truncated)


def _crc32(scan: Scan, columns: Sequence[Column]) -> Later[Sum]:
    (column,) = columns
    if column.kind == "other" and _NO_COMMON_TEXT.search(str(column.type)):
        raise MeasureError(f"engines do not agree on the text of {column.type}. Name a field in it, or cast it.")
    return _whole(scan.crc32(column))


def fingerprint(scan: Scan, columns: Sequence[Column], blank: Sketch | None = None) -> Later[Fingerprint]:
    """A sketch holds its fingerprint, so the rows are hashed only once."""
    if not columns:
        raise MeasureError("the data has no columns.")
    if blank is None:
        total = scan.fingerprint(columns)
        return lambda: Fingerprint(total())
    answer = scan.sketch(columns, blank)
    return lambda: Fingerprint((sketch := answer()).fingerprint(), sketch)


def _distinct(scan: Scan, columns: Sequence[Column]) -> Later[Distinct]:
    if any(column.kind == "null" for column in columns):
        return lambda: Distinct(seen=set())
    if scan.is_part:
        values = [scan.values(column) for column in columns]
        return lambda: Distinct(seen=distinct_of([batches() for batches in values]))
    number = scan.distinct(columns)
    return lambda: Distinct(number())


def _extreme(which: Literal["min", "max"], scan: Scan, columns: Sequence[Column]) -> Later[Extreme]:
    (column,) = columns
    if column.kind == "other":
        raise MeasureError(f"the column is of type {column.type}, which has no order that all engines share.")
    if column.kind == "null":
        return lambda: Extreme(which, None)
    value = scan.extreme(column, which)
    return lambda: Extreme(which, extreme_of([value()], which), column.single)


class Function(NamedTuple):
    ask: Callable[[Scan, Sequence[Column]], Later[Any]]
    """Puts its questions to the scan, and returns a Result for later."""
    fewest_columns: int = 1
    most_columns: int = 1


FUNCTIONS = {
    "count": Function(_count, fewest_columns=0),
    "sum": Function(partial(_total, How())),
    "abs_sum": Function(partial(_total, How(absolute=True))),
    "trunc_sum": Function(partial(_total, How(truncated=True))),
    "abs_trunc_sum": Function(partial(_total, How(absolute=True, truncated=True))),
    "crc32": Function(_crc32),
    "fingerprint": Function(fingerprint, most_columns=limits.MEASURES),
    "distinct": Function(_distinct, most_columns=limits.MEASURES),
    "min": Function(partial(_extreme, "min")),
    "max": Function(partial(_extreme, "max")),
}


def known(names: str | Iterable[str]) -> tuple[Measure, ...]:
    """Parse measures, and refuse one that cannot be taken from a frame."""
    measures = tuple(dict.fromkeys(_known(parse(name)) for name in ([names] if isinstance(names, str) else names)))
    if len(measures) > limits.MEASURES:
        raise MeasureError(f"{len(measures):,} measures are more than the limit of {limits.MEASURES:,}.")
    return measures


def _known(measure: Measure) -> Measure:
    function = FUNCTIONS.get(measure.function)
    if function is None:
        raise MeasureError(f"{measure.name!r} is not a measure that can be taken. Use one of: {', '.join(FUNCTIONS)}.")
    if measure.function == "count" and measure.columns in ((), ("*",)):
        return Measure("count", "count", ())
    if len(measure.columns) < function.fewest_columns:
        raise MeasureError(f"{measure.name!r} needs a column, as in {measure.function}(amount).")
    if len(measure.columns) > function.most_columns:
        raise MeasureError(f"{measure.name!r} takes one column. Put backticks around a name that holds a comma.")
    return measure
