"""`tallystick ack`"""

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import lookup


@click.command()
@click.argument("alert")
@options.reason
@options.by
@options.url
def command(alert: str, reason: str, by: str | None, url: str | None) -> None:
    """Acknowledge an alert. It fires again if other rows are lost, and resolves when a later run passes."""
    if connection.target_of(url).kind == "kafka":
        with sending.sender(url) as submit:
            sending.annotate(submit, by, type="acknowledge", alert=alert, reason=reason)
        click.echo("Sent. If there is no such alert, it becomes a stray.")
        return
    with opened(url) as ledger:
        found = lookup.alert_named(ledger, alert)
        if found is None:
            raise LedgerError(f"The ledger has no alert {alert!r}. Nothing was sent. `tallystick alerts` lists them.")
        sending.annotate(ledger.submit, by, type="acknowledge", alert=found["alert"], reason=reason)
    click.echo(
        f"Acknowledged {found['alert']}" + (", which had resolved already." if found["state"] == "resolved" else ".")
    )
