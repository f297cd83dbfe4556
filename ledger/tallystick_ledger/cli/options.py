"""Options that mean the same in every command."""

import click

url = click.option(
    "--url",
    envvar="TALLYSTICK_URL",
    show_envvar=True,
    metavar="URL",
    help="The ledger: a folder, http(s)://HOST:PORT, or to send only, kafka://HOST:PORT.  [default: ~/.tallystick]",
)
output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
)
prefix = click.option(
    "--prefix",
    envvar="TALLYSTICK_PREFIX",
    show_envvar=True,
    default="tallystick",
    show_default=True,
    help="What the names of the Kafka topics start with.",
)
limit = click.option(
    "--limit", type=click.IntRange(1, 99_000), default=100, show_default=True, help="List at most this many."
)
reason = click.option("--reason", required=True, help="Why, for whoever reads the ledger later.")
by = click.option("--by", help="Who says so.  [default: your user name]")
