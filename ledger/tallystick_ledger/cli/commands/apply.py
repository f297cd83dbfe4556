"""`tallystick apply`"""

import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tallystick_ledger.cli import options, output, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable

if TYPE_CHECKING:
    from tallystick_ledger.workflows.declarations.changes import Change


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.url
@click.option("--check", is_flag=True, help="Only check the files. It needs no ledger.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and send nothing.")
@click.option("--prune", is_flag=True, help="Clear what these files' `source` once declared and no longer does.")
@options.output_format
def command(
    paths: tuple[Path, ...], url: str | None, check: bool, dry_run: bool, prune: bool, output_format: str
) -> None:
    """Make the ledger's jobs and datasets match YAML or TOML files: owners, schedules, required checkpoints, bounds.

    Only what differs is sent, and nothing is sent if a file has an error.
    """
    from tallystick_ledger.workflows.declarations import changes, files

    declared = files.read(paths)
    if check:
        click.echo(f"No errors in {len(declared.declarations):,} declarations.")
        return
    if prune and "" in declared.sources:
        raise click.UsageError("--prune needs `source: NAME` in each file, so that it clears no other team's jobs.")
    if connection.target_of(url).kind == "kafka":
        if prune:
            raise click.UsageError("--prune has to read the ledger. Give --url the address of `tallystick serve`.")
        found, left = list(changes.blind_changes(declared)), []
    else:
        with opened(url) as ledger:
            held = changes.holdings(ledger)
        found, left = list(changes.changes(declared, held)), list(changes.leftovers(declared, held))
    found += left if prune else []
    if found and not dry_run:
        _send(url, found)
    _report(found, output_format, dry_run)
    for change in () if prune else left:
        advice = "--prune clears it" if change.source else "To clear it, list it with nothing under it"
        if change.source or "schedule" in change.fields:
            note = f"The {change.kind} {change.name} was applied earlier, is not in these files, and stands. {advice}."
            click.echo(printable(note), err=True)


def _send(url: str | None, found: "list[Change]") -> None:
    from tallystick_schemas import canonical, intake

    # The id makes a retry count once.
    messages = [canonical.dumps(change.event() | {"id": uuid.uuid4().hex}) for change in found]
    for change, message in zip(found, messages, strict=True):
        if isinstance(result := intake.read(message), intake.Rejected):
            raise LedgerError(f"The {change.kind} {change.name}: {result.reason}. Nothing was sent.")
    with sending.sender(url) as submit:
        receipt = submit(messages)
    for index, reason in receipt.rejected:
        raise LedgerError(f"The {found[index].kind} {found[index].name} was refused, and others were taken: {reason}")


def _report(found: "list[Change]", output_format: str, dry_run: bool) -> None:
    rows = [[change.kind, change.name, change.action, ", ".join(change.fields)] for change in found]
    if rows or output_format != "table":
        output.print_rows(["type", "name", "action", "fields"], rows, output_format)
    else:
        click.echo("The ledger already matches. Nothing was sent.")
    if rows and dry_run:
        click.echo("This was a dry run. Nothing was sent.", err=True)
