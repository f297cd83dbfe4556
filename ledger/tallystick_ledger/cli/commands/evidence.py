"""`tallystick evidence`"""

import io
from datetime import datetime
from pathlib import Path

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import counted, printable


@click.command()
@click.option("--dataset", required=True)
@click.option(
    "--partition",
    help="Only this data, whenever it was written: a partition and those within it, a period such as 2026-11 or "
    "2026-10-15..2026-11-14, or a pattern with *.",
)
@click.option("--from", "start", type=click.DateTime(), metavar="DATE", help="Only attempts from this time on, in UTC.")
@click.option("--to", "stop", type=click.DateTime(), metavar="DATE", help="Only attempts before this time.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="evidence.zip", show_default=True)
@options.url
def command(
    dataset: str, partition: str | None, start: datetime | None, stop: datetime | None, out: Path, url: str | None
) -> None:
    """Write an auditor's pack: a report on every attempt at a dataset and all upstream of it, with the proofs.

    Open report.html in the zip to read it. `tallystick verify ZIP` checks it without a ledger.
    """
    from tallystick_ledger.audit import verify_pack
    from tallystick_ledger.audit.scope import Subject
    from tallystick_ledger.client import audit

    first, last = (moment.isoformat() if moment else None for moment in (start, stop))
    with audit.opened(url, TerminalProgress()) as ledger:
        data = ledger.evidence(Subject(dataset, partition or None, first, last))
    found, _, _, unsealed = verify_pack.verify(io.BytesIO(data), [], [])
    if found.problems:
        raise LedgerError(printable(f"No pack was written, as {found.problems[0]}. Run `tallystick verify`."))
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(data)
    counts = counted(found.seals, "sealed run") + (f" and {unsealed:,} not yet sealed" if unsealed else "")
    click.echo(printable(f"Wrote {out}, with {counts}. Open report.html in it."))
