"""`tallystick retract`"""

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable

_VERSIONS = "select version, partition from versions where dataset = ? order by version = ? desc, time desc limit 1000"


@click.command()
@click.argument("names", metavar="[DATASET [VERSION]]", nargs=-1)
@click.option("--dataset", help="The dataset, if it is not given as an argument.")
@click.option("--version", help="The version, as the `versions` view names it.")
@click.option("--partition")
@options.reason
@options.by
@options.url
def command(
    names: tuple[str, ...],
    dataset: str | None,
    version: str | None,
    partition: str | None,
    reason: str,
    by: str | None,
    url: str | None,
) -> None:
    """Take a wrong write out of a dataset's totals. The original stays visible."""
    given = list(names)
    dataset, version = (value or (given.pop(0) if given else None) for value in (dataset, version))
    if given or not dataset or not version:
        raise click.UsageError("Give one dataset and one version.")
    event = {"type": "retract", "dataset": dataset, "version": version, "partition": partition, "reason": reason}
    if connection.target_of(url).kind == "kafka":
        with sending.sender(url) as submit:
            sending.annotate(submit, by, **event)
    else:
        with opened(url) as ledger:
            known = ledger.query(_VERSIONS, [dataset, version]).rows
            if [version, partition or None] not in known:
                some = ", ".join(name + (f" (--partition {part})" if part else "") for name, part in known[:5])
                hint = f"It has {some}." if known else 'See `tallystick sql "from datasets"`.'
                raise LedgerError(f"{dataset} has no version {version!r} there. Nothing was sent. {hint}")
            sending.annotate(ledger.submit, by, **event)
    click.echo(printable(f"Retracted version {version} of {dataset}."))
