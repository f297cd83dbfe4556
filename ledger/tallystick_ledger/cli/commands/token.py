"""`tallystick token`"""

import click

from tallystick_ledger.server.access import tokens


@click.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(tokens.SCOPES),
    multiple=True,
    required=True,
    help="emit sends events; read queries and sees the pages; admin does both, and acknowledges and retracts.",
)
def command(name: str, scopes: tuple[str, ...]) -> None:
    """Make a token, as a line for TALLYSTICK_TOKENS or for serve's --tokens-file. Nothing is stored."""
    line = f"{name}:{'+'.join(dict.fromkeys(scopes))}:{tokens.new_secret()}"
    if tokens.parse(line, repr(name)).caller.name != name:
        raise click.UsageError("A name is up to 64 letters, digits and _.@-.")
    click.echo(line)
    click.echo("Give the server this line. Give its holder the last part, as TALLYSTICK_TOKEN.", err=True)
