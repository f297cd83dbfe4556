"""`tallystick export`"""

from pathlib import Path

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.formatting import printable


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@options.url
def command(folder: Path, url: str | None) -> None:
    """Write every view as Parquet, in DIR/VIEW/*.parquet, for BI tools and warehouses.

    Run it again on the same folder, and only the files whose rows have changed are written.
    """
    from tallystick_ledger.client import connection
    from tallystick_ledger.queries.export import reading, writing

    connection.refuse_if_absent(url)
    with opened(url) as ledger:
        done = writing.export(reading.Reader(ledger), folder)
    click.echo(
        printable(f"{done.views} views are in {folder}: {done.written:,} files written, {done.kept:,} unchanged.")
    )
