"""`tallystick doctor`"""

from pathlib import Path
from typing import Any

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.doctor import Finding
from tallystick_ledger.cli.output import print_rows
from tallystick_ledger.client.connection import target_of
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError


@click.command()
@click.option("--kafka", metavar="HOST:PORT", help="Also check this broker, its topics and its workers.")
@click.option(
    "--role",
    "roles",
    type=click.Choice(["job", "server", "worker"]),
    multiple=True,
    help="Whose Kafka ACLs this user should have.  [default: server and worker with --kafka, else job]",
)
@options.prefix
@options.output_format
@options.url
def command(kafka: str | None, roles: tuple[Any, ...], prefix: str, output_format: str, url: str | None) -> int:
    """Check the URL, the ledger, the broker, ACLs, topics, outbox and lag. Exit 1 if a check fails."""
    from tallystick_ledger.cli.doctor import ledger

    roles = roles or (("server", "worker") if kafka else ("job",))
    try:
        target = target_of(url)
        found = [Finding("url", "ok", str(target))]
        if target.kind == "folder":
            found += ledger.of_folder(Path(target.address))
        elif target.kind == "http":
            found += ledger.of_server(Remote(target.address))
        found += ledger.of_outbox(target)
        kafka = kafka or (target.address if target.kind == "kafka" else None)
    except LedgerError as error:
        found = [Finding("url", "failed", str(error))]
    if kafka:
        from tallystick_ledger.cli.doctor.broker import of_kafka

        found += of_kafka(kafka, prefix, roles)
    found += ledger.of_packages()
    print_rows(Finding._fields, found, output_format)
    return int(any(finding.result == "failed" for finding in found))
