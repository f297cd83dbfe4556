"""`tallystick serve`"""

import logging
import os
from pathlib import Path

import click

from tallystick_ledger.cli import connect, options
from tallystick_ledger.client import connection


@click.command()
@options.url
@click.option("--host", "address", default="127.0.0.1", show_default=True, metavar="ADDRESS")
@click.option("--port", type=click.IntRange(0, 65535), default=8470, show_default=True, help="0 takes a free one.")
@click.option("--kafka", metavar="HOST:PORT", help="Send events to Kafka, and follow what its workers put out.")
@options.prefix
@click.option(
    "--tokens-file",
    type=click.Path(path_type=Path),
    envvar="TALLYSTICK_TOKENS_FILE",
    show_envvar=True,
    help="Require these tokens, one a line, as well as those in TALLYSTICK_TOKENS. See `tallystick token`.",
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    envvar="TALLYSTICK_ALLOW_HOST",
    show_envvar=True,
    help="A name by which browsers reach the server, such as a proxy's. Repeat it for more.",
)
@click.option(
    "--trust-network", is_flag=True, help="Listen beyond loopback with no tokens: something else guards the port."
)
@options.webhook
@options.notifications
@options.link
@click.option(
    "--triggers",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="An overrides file. Start each job that has a `trigger` there, when its inputs are ready and balanced.",
)
def command(
    url: str | None,
    address: str,
    port: int,
    kafka: str | None,
    prefix: str,
    tokens_file: Path | None,
    hosts: tuple[str, ...],
    trust_network: bool,
    webhook: str | None,
    notifications: Path | None,
    link: str | None,
    triggers: Path | None,
) -> None:
    """Serve the ledger in the --url folder over HTTP. Other commands on that folder then ask this server."""
    target = connection.target_of(url)
    if target.kind != "folder":
        raise click.UsageError(f"serve keeps the ledger in a folder, and the URL is {target}. Give --url a folder.")

    from tallystick_ledger.server import background, running
    from tallystick_ledger.server.access import tokens
    from tallystick_ledger.server.access.policy import Policy
    from tallystick_stream import logs

    known = tokens.load(os.environ.get("TALLYSTICK_TOKENS", ""), tokens_file)
    policy = Policy(known, hosts, trust_network=trust_network)
    logs.configure()
    logging.getLogger("tallystick_ledger").setLevel(logging.INFO)
    connect.collect_less_often()
    tasks = background.Tasks(webhook, notifications, link, triggers)
    running.serve(running.Settings(Path(target.address), address, port, kafka, prefix, policy, tasks))
