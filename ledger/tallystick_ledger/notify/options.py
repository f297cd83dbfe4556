"""The options that `serve` and `notify` share."""

from pathlib import Path

import click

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
    help="Where people reach the pages, for the links in messages.",
)
notifications = click.option(
    "--notifications",
    type=click.Path(path_type=Path),
    envvar="TALLYSTICK_NOTIFICATIONS",
    show_envvar=True,
    help="A YAML or TOML file of receivers and routes.",
)
