"""Options that mean the same in every command."""

import time
from pathlib import Path

import click

from tallystick_schemas import times


def seconds(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    """The callback of an option that takes a length of time."""
    try:
        return None if value is None else times.seconds_in(value)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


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


webhook = click.option(
    "--webhook",
    metavar="URL",
    envvar="TALLYSTICK_WEBHOOK",
    show_envvar=True,
    help="Post alerts here as they fire and resolve, signed with TALLYSTICK_WEBHOOK_SECRET or the folder's own secret.",
)
link = click.option(
    "--link",
    metavar="URL",
    envvar="TALLYSTICK_LINK",
    show_envvar=True,
    help="Where people reach the pages, for links in messages, and for a proxy that puts them under a path.",
)
notifications = click.option(
    "--notifications",
    type=click.Path(path_type=Path),
    envvar="TALLYSTICK_NOTIFICATIONS",
    show_envvar=True,
    help="A YAML or TOML file of receivers and routes.",
)
archive = click.option(
    "--archive",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="First write the runs that are dropped here, as Parquet.",
)


def microseconds(option: str, text: str) -> int:
    """A bare number is refused: taken for seconds where days were meant, it would drop nearly everything."""
    try:
        seconds = times.seconds_in(text if text[-1:].isalpha() else "")
    except ValueError:
        advice = f"{text!r} is not a length of time with its unit, such as 365d."
        raise click.BadParameter(advice, param_hint=option) from None
    return int(min(seconds, time.time()) * 1_000_000)
