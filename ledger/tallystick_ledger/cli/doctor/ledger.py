"""The folder, the server and this machine's outbox."""

import shutil
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tallystick.delivery import Outbox
from tallystick.settings import Target
from tallystick_ledger.cli.doctor import Finding
from tallystick_ledger.client import connection
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.ledger import Ledger

_SECONDS = 15
_LEAST_FREE_BYTES = 1 << 30
_MOST_LAG = 10_000
_OLDEST_MESSAGE_SECONDS = 600
_CONTENTS = """
    select (select count(*) from runs), (select count(*) from alerts where state = 'firing'),
           (select count(*) from strays where kind = 'rejected' and received > now()::timestamp - interval 1 day)
"""


def of_packages() -> Iterator[Finding]:
    if any(distributions(name="tallystick-sdk")):
        advice = "Uninstall both, and then install tallystick alone."
        yield Finding("packages", "failed", f"tallystick and tallystick-sdk own the same files. {advice}")


def of_folder(path: Path) -> Iterator[Finding]:
    folder = Folder(path)
    if not (folder.database.exists() or folder.inbox.exists()):
        yield Finding("ledger", "warning", f"{path} holds none yet. The first job or `emit` makes it.")
        return
    if (free := shutil.disk_usage(path).free) < _LEAST_FREE_BYTES:
        yield Finding("disk", "warning", f"Only {free >> 20:,} MiB is free. Make room, or events will be refused.")
    else:
        yield Finding("disk", "ok", f"{free >> 30:,} GiB free")
    try:
        with connection.connect(path) as ledger:
            found = list(of_server(ledger) if isinstance(ledger, Remote) else _of_contents(ledger))
    except LedgerError as error:
        found = [Finding("ledger", "failed", str(error))]
    yield from found


def of_server(server: Remote) -> Iterator[Finding]:
    try:
        if b'"status"' not in server.get("/healthz", _SECONDS)[:100]:
            raise LedgerError(f"{server.url} answers, but not as `tallystick serve` does. Check the address.")
    except LedgerError as error:
        yield Finding("server", "failed", str(error))
        return
    try:
        server.get("/readyz", _SECONDS)
        yield Finding("server", "ok", f"{server.url} is ready")
    except LedgerError as error:
        yield Finding("server", "failed", str(error))
    try:
        yield from _of_contents(server)
        yield from _of_metrics(server.get("/metrics", _SECONDS).decode())
    except LedgerError as error:
        # A job's token may only send, and that is no fault of the installation.
        yield Finding("ledger", "warning" if "scope" in str(error) else "failed", str(error))


def of_outbox(target: Target) -> Iterator[Finding]:
    outbox = Outbox(target)
    if outbox.has_backlog():
        yield Finding("outbox", "warning", "Events wait on this machine. If no job is running, use `tallystick flush`.")
    else:
        yield Finding("outbox", "ok", "no events wait on this machine")
    for other in outbox.others():
        yield Finding("outbox", "warning", f"Events wait for {other}. Give that to `tallystick flush` as --url.")


def _of_contents(ledger: Ledger) -> Iterator[Finding]:
    ((runs, firing, rejected),) = ledger.query(_CONTENTS).rows
    yield Finding("ledger", "ok", f"runs: {runs:,}, alerts firing: {firing:,}")
    if rejected:
        why = """tallystick sql "from strays where kind = 'rejected'\""""
        yield Finding("input", "warning", f"Events rejected in the last day: {rejected:,}. See why: {why}")


def _of_metrics(text: str) -> Iterator[Finding]:
    for sample in (sample for family in text_string_to_metric_families(text) for sample in family.samples):
        if sample.name == "tallystick_kafka_entries_lag":
            yield of_lag("the server", int(sample.value), "If it keeps growing, give the server more CPU.")
        elif sample.name.endswith("_outbox_oldest_seconds") and sample.value > _OLDEST_MESSAGE_SECONDS:
            wait = f"A message for {sample.labels['destination']} has waited {sample.value / 60:.0f} minutes."
            yield Finding("delivery", "failed", f"{wait} The server's log has the cause.")


def of_lag(who: str, records: int, advice: str) -> Finding:
    text = f"offsets waiting for {who}: {records:,}"
    return Finding("lag", "warning", f"{text}. {advice}") if records > _MOST_LAG else Finding("lag", "ok", text)
