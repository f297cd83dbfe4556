"""`tallystick ack`"""

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.client.connection import Connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable
from tallystick_ledger.queries import failures, gate, lookup, streams
from tallystick_ledger.queries.lookup import Row
from tallystick_schemas import partitions


@click.command()
@click.argument("alert", metavar="[ALERT]...", nargs=-1)
@click.option("--job", help="Every open alert of this job.")
@click.option("--accept", is_flag=True, help="Also take the data as it is, so that the gate passes it.")
@click.option("--dataset", help="With --accept: all that now stands against this dataset, what is unchecked too.")
@click.option("--partition", help="Only this partition of it.")
@options.reason
@options.by
@options.url
def command(
    alert: tuple[str, ...],
    job: str | None,
    accept: bool,
    dataset: str | None,
    partition: str | None,
    reason: str,
    by: str | None,
    url: str | None,
) -> None:
    """Acknowledge the failures that alerts now hold. One fires again if other rows are lost.

    That changes no trust. With --accept the data passes the gate, which says who accepted it and why.
    """
    if bool(alert or job) == bool(dataset) or (partition and not dataset):
        raise click.UsageError("Give alerts or --job, or else --accept --dataset with an optional --partition.")
    if dataset and not accept:
        raise click.UsageError("Only an alert can be merely acknowledged. To take a dataset as it is, add --accept.")
    event = {"type": "acknowledge", "reason": reason, "accept": accept or None}
    if connection.target_of(url).kind == "kafka":
        if job:
            raise LedgerError("--job must read the ledger. Give --url the http:// address of `tallystick serve`.")
        with sending.sender(url) as submit:
            for name in alert or [None]:
                sending.annotate(submit, by, **event, alert=name, dataset=dataset, partition=partition)
        click.echo(f"Sent. If there is no such {'dataset' if dataset else 'alert'}, it becomes a stray.")
        return
    with opened(url) as ledger:
        if dataset:
            where = partitions.named(dataset, partition)
            if not gate.contents(ledger, dataset, partition) and (partition or not streams.of_dataset(ledger, dataset)):
                raise LedgerError(f"The ledger has no version of {where}. Nothing was sent.")
            seen = failures.last_news(ledger, dataset)
            sending.annotate(ledger.submit, by, **event, dataset=dataset, partition=partition, time=seen)
            click.echo(printable(f"Accepted {where} as it is."))
        for found in _meant(ledger, alert, job):
            for _, named in failures.to_acknowledge(ledger, [found["alert"]]):
                sending.annotate(ledger.submit, by, **event, alert=found["alert"], failures=named)
            ending = ", which had resolved already." if found["state"] == "resolved" else "."
            click.echo(f"{'Accepted' if accept else 'Acknowledged'} {found['alert']}{ending}")


def _meant(ledger: Connection, names: tuple[str, ...], job: str | None) -> list[Row]:
    found = ledger.records("from alerts where job = ? and state != 'resolved' order by raised", [job]) if job else []
    if job and not found:
        raise LedgerError(f"Job {job!r} has no open alert. Nothing was sent. `tallystick alerts` lists them.")
    for name in names:
        if (alert := lookup.alert_named(ledger, name)) is None:
            raise LedgerError(f"The ledger has no alert {name!r}. Nothing was sent. `tallystick alerts` lists them.")
        found.append(alert)
    return list({alert["alert"]: alert for alert in found}.values())
