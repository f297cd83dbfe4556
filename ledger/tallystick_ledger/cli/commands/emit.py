"""`tallystick emit`"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, takewhile

import click

from tallystick_ledger.cli import event_files, options, sending
from tallystick_ledger.cli.connect import TerminalProgress
from tallystick_ledger.cli.event_files import Batch

_REJECTIONS_SHOWN = 50
_WARNINGS_SHOWN = 20


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(True, dir_okay=False, allow_dash=True)
)
@options.url
def command(files: tuple[str, ...], url: str | None) -> int:
    """Send events from files, or from - for standard input.

    A file holds one JSON object, an array or JSON lines, in any dialect, and may be gzipped. Sending it twice is
    safe. Exit 1 if any event was rejected: it is kept as a stray, and the rest are accepted.
    """
    progress, totals, warnings = TerminalProgress(), Counter[str](), set[str]()
    batches = _batches(files)
    for first in filter(None, batches):
        # The ledger is let go whenever a pipe goes quiet.
        with sending.sender(url, progress) as submit:
            for name, batch in filter(None, chain([first], takewhile(bool, batches))):
                receipt = submit(batch.messages)
                for index, reason in receipt.rejected[: max(_REJECTIONS_SHOWN - totals["rejected"], 0)]:
                    progress.say(f"{name}, {batch.unit} {batch.places[index]}: rejected: {reason}")
                for index, warning in receipt.warnings:
                    if warning not in warnings and len(warnings) < _WARNINGS_SHOWN:
                        warnings.add(warning)
                        progress.say(f"{name}, {batch.unit} {batch.places[index]}: warning: {warning}")
                totals.update(accepted=receipt.accepted, rejected=len(receipt.rejected))
                progress.folded(len(batch.messages))
    click.echo(f"{totals['accepted']} accepted, {totals['rejected']} rejected")
    if totals["rejected"]:
        progress.say("""What was rejected is kept: tallystick sql "from strays where kind = 'rejected'" """.rstrip())
    return 1 if totals["rejected"] else 0


def _batches(files: tuple[str, ...]) -> Iterator[tuple[str, Batch] | None]:
    for name in files:
        for batch in event_files.batches(name):
            if batch is None:
                yield None
            elif batch.messages:
                yield "standard input" if name == "-" else name, batch
