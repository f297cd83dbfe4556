"""`tallystick measure`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.file_options import (
    file_options,
    group_options,
    named_groups,
    named_table,
    note,
    reading_options,
    table_options,
    trailer_options,
)

if TYPE_CHECKING:
    from tallystick.measuring.reading import Reading
    from tallystick_schemas.figures.balance import Comparison


@click.command()
@click.argument("names", metavar="LOCATION...", nargs=-1, required=True)
@file_options
@trailer_options
@group_options
@table_options
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An Atum _INFO file to hold the data against.",
)
@click.option("--checkpoint", metavar="NAME", help="The checkpoint of that file.  [default: its last]")
@options.output_format
def command(
    names: tuple[str, ...], against: Path | None, checkpoint: str | None, output_format: str, **given: Any
) -> int:
    """Measure files, or a table in a database or a lake.

    A location is CSV, Parquet or JSON lines (files, folders, globs, or - for standard input), a Delta or Iceberg
    table, or a URL such as postgresql://host/db#schema.table.

    With --against or --trailer, exit 1 if a control differs, and 3 if one could not be checked.
    """
    from tallystick.measuring.catalog import FUNCTIONS, known
    from tallystick.measuring.reading import held_against
    from tallystick.sources.files import info_file, measuring

    # In `-m count 'sum(x)'`, the second measure arrives among the files.
    trailing = [
        n for n in names[1:] if re.fullmatch(rf"count|({'|'.join(FUNCTIONS)})\(.*\)", n) and not Path(n).exists()
    ]
    names, measures = tuple(name for name in names if name not in trailing), [*given["measures"], *trailing]
    if checkpoint and not against:
        raise click.UsageError("--checkpoint names a checkpoint of the file in --against, so give that too.")
    reading = reading_options(given)._replace(as_atum=bool(against))
    if against and reading.has_trailer:
        raise click.UsageError("Give --against or --trailer, not both. To leave a trailer out, pass --odd-rows skip.")
    if (by := named_groups(given)) and (against or reading.has_trailer):
        raise click.UsageError("A control record has no groups, so leave out --by and --partition-by.")
    if table := named_table(names, given | {"against": against}):
        _print_reading(table.measure(known(measures or ["count"]), by=by), output_format)
        return 0
    with measuring.opened(names, reading, note) as files:
        if against:
            stage, gaps = info_file.read_stage(against, checkpoint)
            checks = info_file.compare(files, stage)
            status = _print_checks(checks, files.measure(known(measures)).values if measures else {}, output_format)
            for gap in (
                gaps if checks or gaps else [f"checkpoint {stage.name!r} has no controls, so nothing was checked"]
            ):
                note(f"{against}: {gap}.")
            return status or (3 if gaps else 0)
        if reading.has_trailer:
            measured, stated = files.with_trailer(known(measures), given["trailer_fields"], None)
            return _print_checks(held_against(measured, stated), measured.values, output_format)
        measured = files.measure(known(measures or ["count"]), by=by)
    _print_reading(measured, output_format)
    return 0


def _print_reading(reading: "Reading", output_format: str) -> None:
    from tallystick_schemas.figures.groups import spell

    if not reading.by:
        output.print_rows(["measure", "value"], list(reading.values.items()), output_format)
        return
    parts = [(None, reading), *((spell(reading.by, key), part) for key, part in reading.groups.items())]
    rows = [(group, *figure) for group, part in parts for figure in part.values.items()]
    output.print_rows(["group", "measure", "value"], rows, output_format)


def _print_checks(checks: "list[Comparison]", values: dict[str, str], output_format: str) -> int:
    """Returns the exit status."""
    rows = [[c.measure, c.actual, c.expected, c.difference, c.ok, c.reason] for c in checks]
    rows += [
        [name, value, None, None, None, "not a control"]
        for name, value in values.items()
        if name not in {c.measure for c in checks}
    ]
    output.print_rows(["measure", "value", "expected", "difference", "ok", "reason"], rows, output_format)
    if any(check.ok is False for check in checks):
        return 1
    return 0 if checks and all(check.ok for check in checks) else 3
