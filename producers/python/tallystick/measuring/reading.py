"""Taking measures from a frame, and the figures that come of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

from tallystick import wire
from tallystick.errors import MeasureError
from tallystick.measuring import floats
from tallystick.measuring.catalog import FUNCTIONS, Extreme, Fingerprint, Result, Sum, fingerprint
from tallystick.measuring.names import Measure
from tallystick.measuring.scan import Column, Later, Scan
from tallystick.measuring.totals import Total
from tallystick_schemas import limits
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.balance import Comparison, Rule, judge
from tallystick_schemas.figures.measures import IF_WIDENED, Figures, kind_of
from tallystick_schemas.figures.sketches import Sketch

Results = dict[str, Result]

# With this, a float that is given as a sum is trusted to about twelve digits.
_DRIFT_OF_A_GIVEN_SUM = 10
_ROWS_IF_UNKNOWN = 1_000_000


class Reading(NamedTuple):
    values: dict[str, str]
    totals: dict[str, Total]
    """For each sum that is not of whole numbers, what is known of its terms. Likewise for a 32-bit extreme."""
    sketch: Sketch | None = None

    @classmethod
    def of(cls, results: Results) -> "Reading":
        values = {}
        for name, result in results.items():
            with _blaming(name):
                values[name] = result.text()
        sums = {name: result for name, result in results.items() if isinstance(result, Sum)}
        totals = {name: s.total._replace(magnitude=0.0) if s.is_whole else s.total for name, s in sums.items()}
        totals |= {
            name: Total(Decimal(result.value), magnitude=abs(result.value), single=True)
            for name, result in results.items()
            if isinstance(result, Extreme) and result.single and result.value
        }
        sketch = next((r.sketch for r in results.values() if isinstance(r, Fingerprint) and r.sketch), None)
        return cls(values, totals, sketch)

    @classmethod
    def given(cls, figures: Mapping[str, object]) -> "Reading":
        """Figures from elsewhere. A float among the sums is the result of rounding that nobody has bounded."""
        if len(figures) > limits.MEASURES:
            raise ValueError(f"{len(figures):,} measures are more than the limit of {limits.MEASURES:,}.")
        values = {wire.name("a measure's name", name): wire.figure(name, value) for name, value in figures.items()}
        rows = int(values.get("count", 1))
        totals = {
            name: Total(number, floats=rows, magnitude=abs(value) * _DRIFT_OF_A_GIVEN_SUM)
            for name, value in figures.items()
            if isinstance(value, float) and not value.is_integer() and kind_of(name).adds
            if (number := exact.number(values[name]))
        }
        return cls(values, totals)

    def skipped(self) -> dict[str, int]:
        return {name: total.skipped for name, total in self.totals.items() if total.skipped}


def ask(scan: Scan, measures: Sequence[Measure]) -> Later[Results]:
    """Put every measure's questions to the scan. Call the result once the scan has run."""
    answers = {}
    for measure in measures:
        with _blaming(measure.name):
            columns = columns_of(scan, measure)
            if measure.sketch is None:
                answers[measure.name] = FUNCTIONS[measure.function].ask(scan, columns)
            else:
                answers[measure.name] = fingerprint(scan, columns, measure.sketch)

    def results() -> Results:
        found = {}
        for name, answer in answers.items():
            with _blaming(name):
                found[name] = answer()
        return found

    return results


def take(scan: Scan, measures: Sequence[Measure]) -> Results:
    results = ask(scan, measures)
    scan.run()
    return results()


def columns_of(scan: Scan, measure: Measure) -> list[Column]:
    if measure.columns == ("*",) and FUNCTIONS[measure.function].most_columns > 1:
        return [scan.field(None, name) for name in sorted(scan.fields(None))]
    return [scan.column(column) for column in measure.columns]


def rounding(
    reading: Reading, before: Sequence[Reading | None], old_names: Mapping[str, str], *, aggregates: bool, stored: bool
) -> dict[str, str]:
    """How far rounding may have moved each sum. `before` holds the readings that it follows, None if unknown.

    Rows that pass through a step unchanged keep their sum, so the bound is tight. It is wider only where the job
    itself has rounded: it added floats up, or moved them into or out of 32 bits, as storing them may do too.
    What follows a checkpoint may be an export to text, which loses the 32 bits. That bound has a key of its own.
    """
    rows = sum(_rows_in(side) for side in before)
    bounds = {}
    for name, total in reading.totals.items():
        earlier = [side.totals.get(old_names.get(name, name)) for side in before if side]
        sides = [total, *(side for side in earlier if side and side.value.is_finite())]
        magnitude = max(total.magnitude, sum(side.magnitude for side in sides[1:]))
        if not magnitude or not math.isfinite(magnitude):
            continue
        widths = {side.single for side in sides}
        bound = floats.own_error(total)
        if len(widths) > 1 or (stored and total.single):
            bound += floats.SINGLE * magnitude
        elif total.single and len(IF_WIDENED + name) <= limits.NAME_CHARACTERS:
            bounds[IF_WIDENED + name] = floats.spell_bound(floats.SINGLE * total.magnitude)
        if aggregates and kind_of(name).adds and rows > total.floats:
            bound += floats.aggregation_error(rows, magnitude, single=True in widths)
        if bound:
            bounds[name] = floats.spell_bound(bound)
    return bounds


def held_against(reading: Reading, stated: Figures) -> list[Comparison]:
    """The checks against a control record, with no ledger."""
    bounds = rounding(reading, [], {}, aggregates=False, stored=True)
    return judge(Rule(), Figures(reading.values, bounds, None, reading.skipped() or None), [stated])


def _rows_in(reading: Reading | None) -> int:
    if reading is None:
        return _ROWS_IF_UNKNOWN
    return max(total.floats for total in (Total(), *reading.totals.values())) or int(reading.values.get("count", 0))


@contextmanager
def _blaming(measure: str) -> Iterator[None]:
    try:
        yield
    except MeasureError as error:
        raise type(error)(f"Cannot measure {measure}: {error}") from None
