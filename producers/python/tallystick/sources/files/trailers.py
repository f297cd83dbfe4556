"""A file's own control record: a last line that says how many rows it has, and what they add up to."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from tallystick.errors import SourceError
from tallystick.measuring.catalog import known
from tallystick.measuring.names import Measure
from tallystick.sources.files.odd_rows import RECORD_TYPE
from tallystick_schemas.figures import exact, measures
from tallystick_schemas.figures.measures import Figures, kind_of

_FIELD = re.compile(r"(.+?)\s*(?:\*\s*(10+))?\s*(?:\+\s*([0-9]+))?", re.DOTALL)
_LABEL = re.compile(r"^[^\d=:]*[=:]\s*|^[A-Za-z_ ]+(?=[0-9]+$)")
_EXAMPLE = "Name them in order, with _ for one to pass over, as in --trailer-fields '_,count,sum(amount)'."


class Field(NamedTuple):
    """A cell of the trailer, which holds `measure * times + plus`."""

    measure: Measure
    times: int = 1
    plus: int = 0


class Trailer(NamedTuple):
    path: Path
    cells: Sequence[str]

    def __str__(self) -> str:
        return f"The trailer of {self.path}, {','.join(self.cells)[:80]!r},"


def fields_in(text: str) -> list[Field | None]:
    """From text such as `_,count+2,sum(amount)*100`."""
    fields: list[Field | None] = []
    for item in (item.strip() for item in re.split(r",(?![^()]*\))", text)):
        if item in ("", "_", "-") or not (match := _FIELD.fullmatch(item)):
            fields.append(None)
            continue
        (measure,) = known(match[1])
        if not kind_of(measure.name).adds:
            raise SourceError(f"A trailer holds counts and sums, and {measure.name} is neither.")
        fields.append(Field(measure, int(match[2] or 1), int(match[3] or 0)))
    if not any(fields):
        raise SourceError(f"--trailer-fields names no measure. {_EXAMPLE}")
    return fields


def figures(
    trailers: Sequence[Trailer],
    fields: Sequence[Field | None],
    asked: Sequence[Measure],
    plain: Callable[[str], str],
    note: Callable[[str], None],
) -> Figures:
    """What the trailers say together. Without `fields`, each holds the count, and then the sums that were asked for.

    plain: takes the separators out of a number.
    """
    parts = []
    for trailer in trailers:
        numbers = [exact.number(plain(_LABEL.sub("", cell.strip()))) for cell in trailer.cells]
        parts.append(_read(trailer, numbers, fields or _inferred(trailer, numbers, asked, note)))
    if len({tuple(part.measures) for part in parts}) > 1:
        raise SourceError(f"The files' trailers do not have the same fields. {_EXAMPLE}")
    return measures.combine(parts)


def _read(trailer: Trailer, numbers: Sequence[Decimal | None], fields: Sequence[Field | None]) -> Figures:
    values = {}
    for place, field in enumerate(fields):
        if field is None:
            continue
        name, number = field.measure.name, numbers[place] if place < len(numbers) else None
        if number is not None:
            number = exact.EXACT.divide(exact.EXACT.subtract(number, field.plus), field.times)
        if number is None or (kind_of(name).counts and (number < 0 or number != int(number))):
            raise SourceError(
                f"{trailer} has no {name} in field {place + 1}. The file may be cut short. "
                "If not, see --trailer-fields and --decimal."
            )
        values[name] = str(int(number)) if kind_of(name).counts else exact.plain(number)
    return Figures(values)


def _inferred(
    trailer: Trailer, numbers: Sequence[Decimal | None], asked: Sequence[Measure], note: Callable[[str], None]
) -> list[Field | None]:
    """By their order alone. To pick the fields that happen to agree would be a check that cannot fail."""
    sums = [measure for measure in asked if measure.function.endswith("sum")]
    places = [place for place, number in enumerate(numbers) if number is not None]
    if exact.number(label := trailer.cells[0].strip()) is not None:
        if len(places) < 2 or not RECORD_TYPE.fullmatch(label):  # A row's own number can equal the count.
            raise SourceError(f"{trailer} has no label, so it may be a row. If not, its fields are needed. {_EXAMPLE}")
        places = places[1:]
    whole = [place for place in places if _is_whole(numbers[place])]
    found = dict(zip(whole, known("count"), strict=False))
    others = [place for place in places if place not in found]
    if not sums and len(whole) == 1:
        if others:
            note(f"{trailer} has a total that is not checked. Ask for its sum, as in -m 'sum(amount)'.")
    elif len(others) == len(sums) and places:
        found |= dict(zip(others, sums, strict=True))
    elif len(places) == 1 and found:
        note(f"{trailer} has one number, which is read as the count. If it is not, see --trailer-fields.")
    else:
        names = ", ".join(["count", *(measure.name for measure in sums)])
        raise SourceError(f"{trailer} has {len(places)} number(s), for {names}. {_EXAMPLE}")
    return [Field(found[place]) if place in found else None for place in range(len(numbers))]


def _is_whole(number: Decimal | None) -> bool:
    return number is not None and number.as_tuple().exponent == 0
