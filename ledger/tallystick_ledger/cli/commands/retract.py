"""`tallystick retract`"""

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable
from tallystick_ledger.queries import lookup
from tallystick_schemas import partitions

_VERSIONS = "select version, partition from versions where dataset = ? order by version = ? desc, time desc limit 1000"
_OF_RUN = """
    with recursive family as (
        select $1::varchar as run union select runs.run from runs join family on parent = family.run
    )
    select distinct dataset, partition, version, run as of_run from versions semi join family using (run)
    where role != 'reads' and state != 'retracted' order by all
"""


@click.command()
@click.argument("names", metavar="[DATASET [VERSION]]", nargs=-1)
@click.option("--dataset", help="The dataset, if it is not given as an argument.")
@click.option("--version", help="The version, as the `versions` view names it.")
@click.option("--partition")
@click.option("--run", help="In place of one version: all that this run, and the runs inside it, wrote.")
@options.reason
@options.by
@options.url
def command(
    names: tuple[str, ...],
    dataset: str | None,
    version: str | None,
    partition: str | None,
    run: str | None,
    reason: str,
    by: str | None,
    url: str | None,
) -> None:
    """Take a wrong write out of a dataset's totals. The original stays visible."""
    if run is not None:
        if names or dataset or version or partition:
            raise click.UsageError("Give either --run, or one dataset and one version.")
        _retract_run(run, reason, by, url)
        return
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


def _retract_run(run: str, reason: str, by: str | None, url: str | None) -> None:
    with opened(url) as ledger:
        if lookup.run_named(ledger, run) is None:
            raise LedgerError(f"The ledger has no run {run!r}. Nothing was sent. `tallystick runs` lists them.")
        written = ledger.records(_OF_RUN, [run])
        if not written:
            raise LedgerError(f"Run {run} has no write left to retract. Nothing was sent.")
        for write in written:
            sending.annotate(ledger.submit, by, type="retract", reason=reason, **write)
            where = partitions.named(write["dataset"], write["partition"])
            click.echo(printable(f"Retracted version {write['version']} of {where}."))
