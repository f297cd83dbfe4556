"""Taking measures from a frame, and the figures that come of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from types import MappingProxyType
from typing import Any, NamedTuple

from tallystick import wire
from tallystick.errors import MeasureError
from tallystick.measuring import floats
from tallystick.measuring.catalog import FUNCTIONS, Extreme, Fingerprint, Result, Sum, fingerprint
from tallystick.measuring.groups import GROUPS, GroupResults, key_of, needs_all_rows
from tallystick.measuring.names import Measure
from tallystick.measuring.scan import Column, Later, Scan
from tallystick.measuring.totals import Total
from tallystick_schemas import limits
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.balance import Comparison, Rule, judge
from tallystick_schemas.figures.groups import gathered
from tallystick_schemas.figures.measures import IF_WIDENED, Figures, GroupKey, Groups, kind_of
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
    by: tuple[str, ...] = ()
    groups: "Mapping[GroupKey, Reading]" = MappingProxyType({})

    @classmethod
    def of(cls, results: Results) -> "Reading":
        if isinstance(grouped := results.get(GROUPS), GroupResults):
            totals_only = cls.of({name: result for name, result in results.items() if name != GROUPS})
            keys = sorted(grouped.rows, key=lambda key: [(value is None, value or "") for value in key])
            return totals_only._replace(by=grouped.by, groups={key: cls.of(grouped.rows[key]) for key in keys})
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

    def with_groups(self, by: Sequence[str], groups: Mapping[Any, Mapping[str, object]]) -> "Reading":
        """Given figures, with those of their groups. A key is a value, or a tuple of one for each column."""
        rows = [(key_of(key if isinstance(key, tuple) else [key]), self.given(row)) for key, row in groups.items()]
        try:
            gathered(by, [(key, row._alone()) for key, row in rows], self._alone())
        except ValueError as error:
            raise ValueError(f"groups: {error}") from None
        return self._replace(by=tuple(by), groups=dict(rows))

    def _alone(self) -> Figures:
        return Figures(self.values, rounding(self, [], {}, aggregates=False, stored=False))

    def skipped(self) -> dict[str, int]:
        return {name: total.skipped for name, total in self.totals.items() if total.skipped}


def ask(scan: Scan, measures: Sequence[Measure]) -> Later[Results]:
    """Put every measure's questions to the scan. Call the result once the scan has run."""
    if request := next((measure for measure in measures if measure.function == GROUPS), None):
        return _ask_by_group(scan, [measure for measure in measures if measure is not request], request.columns)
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


def _ask_by_group(scan: Scan, measures: Sequence[Measure], by: tuple[str, ...]) -> Later[Results]:
    with _blaming(f"by {', '.join(by)}"):
        columns = [scan.column(name) for name in by]
        if nested := next((column for column in columns if column.kind == "other"), None):
            raise MeasureError(f"engines do not agree on the text of {nested.type}. Name a field in it, or cast it.")
    grouped = scan.grouped(columns)
    grouped.is_part = scan.is_part
    of_group = ask(grouped, [measure._replace(sketch=None) for measure in measures])
    of_all_rows = ask(scan, [measure for measure in measures if needs_all_rows(measure)])

    def results() -> Results:
        found, totals = GroupResults(by, {}), of_all_rows()
        for values in grouped.each_group():
            found.add(key_of(values), of_group())
        return {m.name: totals[m.name] if m.name in totals else found.total(m) for m in measures} | {GROUPS: found}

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


def figures_of(
    reading: Reading, before: Sequence[Reading | None], old_names: Mapping[str, str], *, aggregates: bool, stored: bool
) -> Figures:
    """With the `rounding` of the totals, and of each group against the same group before it."""

    def bounds(part: Reading, earlier: Sequence[Reading | None]) -> dict[str, str] | None:
        return rounding(part, earlier, old_names, aggregates=aggregates, stored=stored) or None

    def earlier(key: GroupKey) -> list[Reading | None]:
        by = tuple(old_names.get(column, column) for column in reading.by)
        return [side.groups.get(key, Reading({}, {})) if side and side.by == by else side for side in before]

    rows = {key: Figures(part.values, bounds(part, earlier(key))) for key, part in reading.groups.items()}
    groups = Groups(list(reading.by), rows) if reading.by else None
    return Figures(reading.values, bounds(reading, before), None, reading.skipped() or None, groups)


def held_against(reading: Reading, stated: Figures) -> list[Comparison]:
    """The checks against a control record, with no ledger."""
    return judge(Rule(), figures_of(reading, [], {}, aggregates=False, stored=True), [stated])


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
