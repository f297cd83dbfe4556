"""`tallystick stale`"""

import json
import sys
from typing import Any

import click
import msgspec

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.cli.output import print_rows
from tallystick_ledger.formatting import printable


@click.command()
@click.argument("job")
@click.option("--partition", envvar="TALLYSTICK_PARTITION", show_envvar=True)
@click.option("--keys", is_flag=True, help="List the records that differ. Exit 3 if they are not the whole reason.")
@click.option("--for-sdk", is_flag=True, hidden=True, help="Read the question and give the answer as the API does.")
@options.output_format
@options.url
def command(job: str, partition: str | None, keys: bool, for_sdk: bool, output_format: str, url: str | None) -> int:
    """Say why JOB must run again. Exit 0 if it must, and 1 if it is current."""
    from tallystick_ledger.workflows.plan import planner
    from tallystick_ledger.workflows.plan.model import WHOLE, Unit

    asked: dict[str, Any] = json.load(sys.stdin.buffer) if for_sdk else {"job": job, "partition": partition}
    unit = Unit(asked["job"], asked.get("partition") or WHOLE)
    with opened(url) as ledger:
        found = planner.staleness(ledger, unit, asked.get("code"), asked.get("params"))
    if for_sdk:
        click.echo(msgspec.json.encode(found))
        return 0
    if keys and found.records is None:
        click.echo(
            printable(f"No list of records covers this, so redo all of it: {'; '.join(found.reasons)}"), err=True
        )
        return 3
    if keys:
        rows = [msgspec.structs.astuple(record) for record in found.records or ()]
        print_rows(("dataset", "partition", "key", "change"), rows, output_format)
    elif found or output_format != "table":
        print_rows(("reason",), [[reason] for reason in found.reasons], output_format)
    else:
        click.echo(printable(f"{unit} is current" + (f", but {caveat}." if (caveat := found.caveat()) else ".")))
    return 0 if found else 1
