"""`tallystick retire`"""

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import counted, printable, shell_line
from tallystick_ledger.queries import failures

_FOLD_SECONDS = 30


@click.command()
@click.argument("job")
@options.reason
@options.by
@options.url
def command(job: str, reason: str, by: str | None, url: str | None) -> None:
    """Say that a job will not run again, so that it stops alerting. Its history stays.

    Data that it left damaged stays so. If it runs or is declared again, it is back in service.
    """
    retire(job, None, reason, by, url)


def retire(job: str, successor: str | None, reason: str, by: str | None, url: str | None) -> None:
    from tallystick_ledger.workflows import retiring
    from tallystick_schemas import canonical

    with opened(url) as ledger:
        retiring.check(ledger, job, successor)
        if successor is not None:
            receipt = ledger.submit([canonical.dumps(retiring.inheritance(ledger, job, successor))])
            if receipt.rejected:
                raise LedgerError(f"{job} was not renamed. {receipt.rejected[0][1]}")
        sending.annotate(ledger.submit, by, type="retire", job=job, successor=successor, reason=reason)
        click.echo(printable(f"Renamed {job} to {successor}." if successor else f"Retired {job}."))
        if behind := ledger.await_fold(_FOLD_SECONDS):
            raise LedgerError(f"It is not known yet whether alerts remain. Run this again later. {behind}")
        left = [
            alert for (alert,) in ledger.rows("select alert from alerts where job = ? and state != 'resolved'", [job])
        ]
        for alert, named in failures.to_acknowledge(ledger, left):
            sending.annotate(ledger.submit, by, type="acknowledge", alert=alert, failures=named, reason=reason)
    if left:
        click.echo(f"Acknowledged {counted(len(left), 'alert')} about data that is still damaged or was misread.")
        accept = shell_line(["tallystick", "ack", "--accept", "--job", job, "--reason", "WHY"])
        click.echo(f"Write that data again, or take it as it is: {accept}")
