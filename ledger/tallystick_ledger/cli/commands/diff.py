"""`tallystick diff`"""

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.cli.file_options import note
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import lookup, runs
from tallystick_ledger.queries.differences import named
from tallystick_ledger.queries.differences.checkpoints import between_checkpoints
from tallystick_ledger.queries.differences.versions import between_versions
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.figures.differences import Differences

_COLUMNS = ["key", "change", "rows"]
_TOO_MANY = 3


@click.command()
@click.argument("names", metavar="RUN [[BEFORE] AFTER]", nargs=-1, required=True)
@click.option("--before-run", metavar="RUN", help="The run that has BEFORE, if it is another, such as the writer.")
@click.option("--dataset", help="Compare two versions of this dataset: give OLDER NEWER in place of a run.")
@click.option("--partition", help="Of that dataset.")
@options.url
@options.output_format
def command(
    names: tuple[str, ...],
    before_run: str | None,
    dataset: str | None,
    partition: str | None,
    url: str | None,
    output_format: str,
) -> int:
    """List the records that differ between two checkpoints, which need a key.

    With one checkpoint, list how it differs from what it was checked against, such as the write that it read.
    With none, do so for the whole run. Join checkpoints with + to add them up. A job's name means its latest run.

    Exit 3 if there are too many to name.
    """
    if (len(names) != 2 or before_run) if dataset else (len(names) > 3 or partition or (before_run and len(names) < 3)):
        raise click.UsageError("Give RUN, RUN CHECKPOINT, RUN BEFORE AFTER, or --dataset DATASET OLDER NEWER.")
    with opened(url) as ledger:
        if dataset:
            found = _of_versions(ledger, dataset, partition, *names)
        elif len(names) == 3:
            other = _run(ledger, before_run) if before_run else None
            found = between_checkpoints(ledger, _run(ledger, names[0]), names[1], names[2], other)
        else:
            return _print_named(_named(ledger, *names), output_format)
    if found.records or output_format != "table":
        output.print_rows(_COLUMNS, found.records, output_format)
    elif found.complete:
        click.echo("No record differs.")
    return 0 if found.estimate is None else _say_too_many(found.estimate, "")


def _run(ledger: Ledger, name: str) -> Row:
    run = lookup.run_named(ledger, name) or lookup.run_meant(ledger, name)
    if run is None:
        raise LedgerError(f"The ledger has no run or job {name!r}. `tallystick runs` lists them.")
    return run


def _of_versions(ledger: Ledger, dataset: str, partition: str | None, older: str, newer: str) -> Differences:
    found = between_versions(ledger, dataset, partition, older, newer)
    if found is None:
        raise LedgerError(
            f"{dataset} has no versions {older!r} and {newer!r} with sketches of the same fingerprint and key"
            f"{' in ' + partition if partition else ', and no --partition was given'}. The view `versions` lists them."
        )
    return found


def _named(ledger: Ledger, name: str, checkpoint: str | None = None) -> list[Row]:
    report = runs.run_report(ledger, _run(ledger, name))

    def is_meant(row: Row) -> bool:
        return checkpoint in (None, row["id"], row["checkpoint"], f"{row['frame']}/{row['checkpoint']}")

    points = list(filter(is_meant, report["checkpoints"]))
    if checkpoint is not None and not points:
        raise LedgerError(f"Run {report['run']} has no checkpoint {checkpoint!r}. `tallystick show` lists them.")
    rows = list(filter(is_meant, named.of_run(ledger, runs.scope(report, report["seal"]))))
    explained = {row["id"] for row in rows if row["scope"] != "version"}
    for point in points:
        if point["id"] not in explained and any(check["ok"] is False for check in point["checks"]):
            note(f"{point['checkpoint']} failed a check that no sketch explains. Both sides need the same key.")
    return rows


def _print_named(rows: list[Row], output_format: str) -> int:
    columns = [*_COLUMNS, "checkpoint", "against"]
    listed = [[row[column] for column in columns] for row in rows if row["change"] != "too_many"]
    if listed or output_format != "table":
        output.print_rows(columns, listed, output_format)
    elif not rows:
        click.echo("No record was named. To compare any two checkpoints, give both.")
    beyond = [row for row in rows if row["change"] == "too_many"]
    return max([_say_too_many(row["rows"], f" at {row['checkpoint']}") for row in beyond], default=0)


def _say_too_many(estimate: int, where: str) -> int:
    note(f"About {estimate:,} rows differ{where}, which is too many to name. A larger capacity for the key names more.")
    return _TOO_MANY
