"""`tallystick move`"""

import shlex

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable


@click.command()
@options.url
@click.option("--kafka", required=True, metavar="HOST:PORT", help="A broker, or several with commas.")
@options.prefix
@click.option("--partitions", type=click.IntRange(1, 256), help="How many workers can share each stage.  [default: 4]")
def command(url: str | None, kafka: str, prefix: str, partitions: int | None) -> None:
    """Move an embedded ledger to Kafka, with its history, seals, open runs and signed logs.

    Stop its server first, and start no worker until this has ended. Jobs may go on writing to the folder.
    """
    from tallystick_ledger.client.local import Local
    from tallystick_ledger.ingest.kafka import move

    connection.refuse_if_absent(url)
    with opened(url) as ledger:
        if not isinstance(ledger, Local):
            raise LedgerError("A server holds this ledger. Stop it, then run this with its folder as --url.")
        ledger.catch_up()
        move.move(ledger.folder, ledger.store, kafka, prefix, partitions)
    where = shlex.join(["--kafka", kafka, "--prefix", prefix])
    click.echo("The ledger is on Kafka. Now start a worker, and a server on the same folder:")
    click.echo(printable(f"  tallystick worker {where}"))
    click.echo(printable(f"  tallystick serve {where} --url {shlex.quote(str(ledger.folder.path))}"))
