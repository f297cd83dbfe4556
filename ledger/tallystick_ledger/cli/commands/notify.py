"""`tallystick notify`"""

import logging
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable

if TYPE_CHECKING:
    from tallystick_ledger.notify.settings import Settings


@click.command()
@options.url
@options.webhook
@options.notifications
@options.link
@click.option("--test/--once", default=True, help="Send a test message (the default), or the ledger's real news.")
@click.option("--to", multiple=True, metavar="RECEIVER", help="Test only this receiver. Repeat it for more.")
def command(
    url: str | None, webhook: str | None, notifications: Path | None, link: str | None, test: bool, to: tuple[str, ...]
) -> int:
    """Send a test message to each receiver, or with --once, do what a server would have done since the last time.

    Exit 1 if a receiver did not take its message.
    """
    if webhook is None and notifications is None:
        raise click.UsageError("Say where to send: --webhook URL, or --notifications FILE.")
    if to and not test:
        raise click.UsageError("--to is for a test. With --once, the routes decide.")
    from tallystick_ledger.notify import destinations

    logging.basicConfig(format="%(message)s")
    settings, target = destinations.configure(notifications, webhook, link), connection.target_of(url)
    folder = Path(target.address) if target.kind == "folder" else None
    if test:
        return _test(settings, folder, to)
    if folder is None:
        raise click.UsageError(f"--once is for a folder with no server, and the URL is {target}.")
    return _once(settings, folder)


def _test(settings: "Settings", folder: Path | None, names: tuple[str, ...]) -> int:
    from tallystick_ledger.notify import destinations, sample_message

    for name in set(names) - settings.receivers.keys():
        raise click.UsageError(f"No receiver is named {name!r}. Choose from: {', '.join(settings.receivers)}.")
    chosen = {name: settings.receivers[name] for name in names or settings.receivers}
    status = 0
    for name, sender in destinations.senders(settings.model_copy(update={"receivers": chosen}), folder).items():
        failure = sample_message.send(name, chosen[name], sender, settings.link)
        click.echo(printable(f"{name}: FAILED: {failure}" if failure else f"{name}: sent"))
        status |= failure is not None
    return status


def _once(settings: "Settings", folder: Path) -> int:
    from tallystick_ledger.client import local
    from tallystick_ledger.notify import destinations, service
    from tallystick_ledger.notify.outbox import Dispatcher, Outbox

    with ExitStack() as stack:
        with opened(str(folder)) as ledger:
            if not isinstance(ledger, local.Local):
                raise LedgerError(f"A server holds {folder}. Give that `tallystick serve` these options instead.")
            ledger.query("select 1")  # Folds the inbox.
            senders = destinations.senders(settings, folder)
            outbox = stack.enter_context(closing(Outbox(folder / service.FILE)))
            service.plan_once(ledger.store, outbox, settings)
        # The folder is free again, so a slow receiver holds up no other command.
        dispatcher = Dispatcher(outbox, senders)
        dispatcher.drain()
        waiting = {name: backlog.waiting for name, backlog in outbox.backlogs().items() if name in senders}
    for name, count in dispatcher.sent.items():
        kept = f", {waiting[name]:,} kept for the next time" if waiting.get(name) else ""
        click.echo(printable(f"{name}: {count:,} sent{kept}"))
    return int(any(waiting.values()) or any(dispatcher.failed.values()))
