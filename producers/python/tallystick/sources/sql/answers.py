"""From the rows that a printed query gave to a checkpoint's figures."""

import json
from collections.abc import Mapping
from decimal import Decimal

from tallystick.errors import SourceError
from tallystick.measuring.reading import Reading
from tallystick.measuring.totals import Total
from tallystick_schemas import limits
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.sketches import Sketch

FLOATS = "tallystick:floats "
"""Before a sum's name: the bits, the count and the total size of its floats, which bound its rounding."""
SKETCH = "tallystick:sketch"
CELL = "tallystick:cell "

_AGAIN = "Run the query of `tallystick pushdown` again, and pass on all of its output."


def reading(rows: Mapping[str, str]) -> Reading:
    """Any other figures pass through as they are."""
    given = Reading.given({name: value for name, value in rows.items() if not name.startswith((FLOATS, SKETCH, CELL))})
    try:
        totals = {
            name: _total(value, facts.split())
            for name, value in given.values.items()
            if len((facts := rows.get(FLOATS + name, "")).split()) == 3
        }
        sketch = _sketch(rows) if any(name.startswith((SKETCH, CELL)) for name in rows) else None
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise SourceError(f"The rows that start with 'tallystick:' cannot be read ({error}). {_AGAIN}") from None
    if sketch is not None and given.values.get(sketch.measure) != str(sketch.fingerprint()):
        raise SourceError(f"The sketch does not add up to {sketch.measure}. {_AGAIN}")
    return Reading(given.values, given.totals | totals, sketch)


def _total(value: str, facts: list[str]) -> Total:
    bits, count, magnitude = facts
    return Total(Decimal(value), int(count), float(magnitude), single=bits == "32")


def _sketch(rows: Mapping[str, str]) -> Sketch:
    about = json.loads(rows[SKETCH])
    blank = sketches.empty(about["of"], about["key"], about["mode"], min(about["width"], limits.SKETCH_BYTES))
    cells = blank.cells()
    for name, sums in rows.items():
        if name.startswith(CELL):
            place = int(name.removeprefix(CELL))
            cells[place] = [int(lane) for lane, _ in zip(sums.split(), cells[place], strict=True)]
    return sketches.from_json(sketches.to_json(blank.holding(cells)) | {"format": about["format"]})
