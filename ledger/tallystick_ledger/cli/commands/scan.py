"""`tallystick scan`"""

from pathlib import Path

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.output import print_rows
from tallystick_ledger.formatting import printable
from tallystick_schemas import canonical


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--dialect", help="Such as postgres, snowflake, bigquery, spark or tsql.  [default: common SQL]")
@click.option("--schema", help="The schema of the tables that name none.")
@click.option("--prefix", help="Text to put before each table's name, such as postgres://db:5432/shop.")
@click.option(
    "--overrides",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Take those three from its `sql`.",
)
@click.option("--dry-run", is_flag=True, help="List the jobs, and declare nothing.")
@options.output_format
@options.url
def command(
    folder: Path, overrides: Path | None, dry_run: bool, output_format: str, url: str | None, **given: str | None
) -> int:
    """Declare a job for each SQL file in FOLDER, with the tables that it reads and writes.

    Exit 1 if a file cannot be parsed: it is reported with its line, and the other jobs are declared.
    """
    from tallystick_ledger.workflows.overrides import Overrides
    from tallystick_ledger.workflows.schedule.sources.scripts import ADVICE, scan
    from tallystick_schemas.sql_lineage.statements import dialect_named

    try:
        dialect_named(given["dialect"])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--dialect") from None
    given["default_schema"] = given.pop("schema")
    settings = Overrides.load(overrides).settings.sql
    found = scan(folder, settings.model_copy(update={key: value for key, value in given.items() if value is not None}))
    events = [
        {"type": "job", "job": name, "inputs": sorted(job.tables.reads), "outputs": sorted(job.tables.writes)}
        | {"code": job.code}
        for name, job in found.jobs.items()
    ]
    problems = [*found.problems, ADVICE] if found.problems else []
    if events and not dry_run:
        with sending.sender(url) as submit:
            receipt = submit([canonical.dumps(event) for event in events])
        problems += [f"{events[index]['job']} was rejected: {reason}" for index, reason in receipt.rejected]
    listed = list if output_format == "json" else ", ".join
    rows = [
        [name, listed(sorted(job.tables.reads)), listed(sorted(job.tables.writes)), listed(map(str, job.files))]
        for name, job in found.jobs.items()
    ]
    print_rows(["job", "inputs", "outputs", "files"], rows, output_format)
    for line in [*(f"{path} reads and writes no table, so it is not a job." for path in found.idle), *problems]:
        click.echo(printable(line), err=True)
    return 1 if problems else 0
