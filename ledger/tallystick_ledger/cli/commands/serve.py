"""`tallystick serve`"""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tallystick_ledger.cli import options
from tallystick_ledger.client import connection

if TYPE_CHECKING:
    from tallystick_ledger.server.access.sso import SingleSignOn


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
    help="Require these tokens, one a line, as well as those in TALLYSTICK_TOKENS. It is read again when it changes.",
)
@click.option(
    "--sso",
    type=click.Path(path_type=Path),
    envvar="TALLYSTICK_SSO",
    show_envvar=True,
    help="A YAML or TOML file that names an OpenID provider, and what each of its groups may do. Needs --link.",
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
@click.option(
    "--heartbeat",
    metavar="URL",
    envvar="TALLYSTICK_HEARTBEAT",
    show_envvar=True,
    help="Call this every 30 s while the ledger is checking and can notify. Have it page someone when the calls stop.",
)
@click.option("--keep", metavar="AGE", help="Prune the runs older than this, such as 365d, every day.")
@options.archive
def command(
    url: str | None,
    address: str,
    port: int,
    kafka: str | None,
    prefix: str,
    tokens_file: Path | None,
    sso: Path | None,
    hosts: tuple[str, ...],
    trust_network: bool,
    webhook: str | None,
    notifications: Path | None,
    link: str | None,
    triggers: Path | None,
    heartbeat: str | None,
    keep: str | None,
    archive: Path | None,
) -> None:
    """Serve the ledger in the --url folder over HTTP. Other commands on that folder then ask this server."""
    target = connection.target_of(url)
    if target.kind != "folder":
        raise click.UsageError(f"serve keeps the ledger in a folder, and the URL is {target}. Give --url a folder.")

    if sso and not link:
        raise click.UsageError("--sso needs --link, the address to which the provider sends people back.")

    from tallystick_ledger.notify.destinations import checked_address
    from tallystick_ledger.server import duties, running
    from tallystick_ledger.server.access import sessions, tokens
    from tallystick_ledger.server.access.policy import Policy
    from tallystick_stream import logs

    policy = Policy(
        tokens.Keyring(tokens.of_variable(os.environ.get("TALLYSTICK_TOKENS", "")), tokens_file),
        hosts,
        trust_network=trust_network,
        link=checked_address("--link", link) if link else "",
        sso=_single_sign_on(sso) if sso else None,
        sign_outs=sessions.SignOuts(Path(target.address, "sign-outs.json")),
    )
    logs.configure()
    logging.getLogger("tallystick_ledger").setLevel(logging.INFO)
    tasks = duties.Tasks(
        webhook,
        notifications,
        link,
        triggers,
        heartbeat and checked_address("--heartbeat", heartbeat),
        keep=None if keep is None else options.microseconds("--keep", keep),
        archive=archive,
    )
    running.serve(running.Settings(Path(target.address), address, port, kafka, prefix, policy, tasks))


def _single_sign_on(file: Path) -> "SingleSignOn":
    from tallystick_ledger import settings
    from tallystick_ledger.server.access import sso

    return sso.SingleSignOn(settings.load(file, sso.Settings))
