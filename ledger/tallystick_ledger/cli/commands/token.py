"""`tallystick token`"""

from datetime import UTC, datetime, timedelta

import click

from tallystick_ledger.server.access import tokens
from tallystick_ledger.server.access.callers import SCOPES, Team
from tallystick_schemas.times import seconds_in


def _expiry(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        is_length = text.endswith(("d", "h", "m", "s"))
        when = datetime.now(UTC) + timedelta(seconds=seconds_in(text)) if is_length else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is neither a length of time, such as 90d, nor a date.") from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


@click.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(SCOPES),
    multiple=True,
    help="emit sends events; read queries and sees the pages; admin does both, and acknowledges and retracts.  "
    "[default with --jobs or --datasets: emit]",
)
@click.option("--jobs", multiple=True, metavar="PATTERN", help="Bind it to these jobs, as in 'red.*'. Repeat for more.")
@click.option("--datasets", multiple=True, metavar="PATTERN", help="Bind it to changing these datasets. It reads any.")
@click.option("--expires", metavar="WHEN", callback=_expiry, help="After a time such as 90d, or on a date, in UTC.")
def command(
    name: str, scopes: tuple[str, ...], jobs: tuple[str, ...], datasets: tuple[str, ...], expires: datetime | None
) -> None:
    """Make a token, as a line for TALLYSTICK_TOKENS or for serve's --tokens-file. Nothing is stored."""
    if not (scopes or jobs or datasets):
        raise click.UsageError("Say what it may do: --scope emit, read or admin.")
    if "" in jobs + datasets:
        raise click.UsageError("A pattern is empty. Is a variable of the shell unset?")
    line = tokens.new_line(name, scopes or ["emit"], Team(jobs, datasets), expires)
    if tokens.parse(line, repr(name)).caller.name != name:
        raise click.UsageError("A name is up to 64 letters, digits and _.@-.")
    click.echo(line)
    click.echo("Give the server this line. Give its holder the last part, as TALLYSTICK_TOKEN.", err=True)
    if bool(jobs) != bool(datasets):
        absent = "datasets" if jobs else "jobs"
        click.echo(f"With no --{absent}, it may change no {absent}. For all of them, add --{absent} '*'.", err=True)
