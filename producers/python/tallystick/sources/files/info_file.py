"""Holding data against Atum's `_INFO` file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.errors import ColumnNotFound, SourceError
from tallystick.measuring.catalog import FUNCTIONS, known
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Reading, held_against
from tallystick_schemas import canonical
from tallystick_schemas.dialects import atum
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.limits import Invalid
from tallystick_schemas.text import decode

if TYPE_CHECKING:
    from tallystick.sources.files.measuring import Files


def read_stage(path: Path, name: str | None) -> tuple[atum.Stage, list[str]]:
    """The named checkpoint or else the last, and why any of its controls has no value."""
    warnings: list[str] = []
    try:
        document, _ = canonical.loads(decode(path.read_bytes()).encode())
        if not isinstance(document, dict) or not atum.has_shape(document):
            raise Invalid("it has no metadata and no checkpoints")
        stages = [stage for stage in atum.stages(document, warnings) if name in (None, stage.name)]
    except (Invalid, UnicodeError) as error:
        raise SourceError(f"{path} is not an _INFO file that can be read: {error}.") from None
    if not stages:
        raise SourceError(f"{path} has no checkpoint{f' named {name!r}' if name else ''} to hold the data against.")
    index = next(i for i, item in enumerate(document["checkpoints"]) if item["order"] == stages[-1].order)
    return stages[-1], [warning for warning in warnings if warning.startswith(f"checkpoints.{index}.controls.")]


def compare(files: "Files", stage: atum.Stage) -> list[Comparison]:
    expected = Figures({c.measure: c.value for c in stage.controls}, atum.rounding_bounds(stage.controls))
    measurable = {name: known(name) for name in expected.measures if name.partition("(")[0] in FUNCTIONS}
    reading, absent = _measure_what_is_there(files, [measure for (measure,) in measurable.values()])
    checks = []
    for check in held_against(reading, expected):
        if check.measure in absent:
            check = Comparison(check.measure, check.expected, None, None, False, absent[check.measure])
        elif check.measure not in measurable:
            check = Comparison(check.measure, check.expected, None, None, None, "this control type is not known")
        checks.append(check)
    return checks


def _measure_what_is_there(files: "Files", measures: Sequence[Measure]) -> tuple[Reading, dict[str, str]]:
    """A control on a column that the data lacks is a failed check, and must not hide the others."""
    absent = {}
    try:
        reading = files.measure(measures)
    except ColumnNotFound:
        for measure in measures:
            try:
                files.measure([measure])
            except ColumnNotFound:
                absent[measure.name] = f"the data has no column {measure.columns[0]!r}"
        reading = files.measure([measure for measure in measures if measure.name not in absent])
    return reading, absent
