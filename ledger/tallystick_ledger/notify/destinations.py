"""From the command line and the settings file to the senders."""

import logging
import os
from functools import cache
from hashlib import sha256
from pathlib import Path

from tallystick_ledger import settings as settings_file
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify.outbox import Sender, http
from tallystick_ledger.notify.receivers import webhook
from tallystick_ledger.notify.receivers.alertmanager import Alertmanager
from tallystick_ledger.notify.receivers.chat import Chat
from tallystick_ledger.notify.settings import Receiver, Route, Settings
from tallystick_ledger.store.files import write_atomically

log = logging.getLogger(__name__)

SECRET_VARIABLE = "TALLYSTICK_WEBHOOK_SECRET"
_WEBHOOK = "webhook"


def configure(file: Path | None, url: str | None, link: str | None = None) -> Settings:
    """The receiver at `url` gets every alert, whatever the file's routes say."""
    settings = settings_file.load(file, Settings) if file else Settings.model_construct(receivers={})
    if link is not None:
        settings = settings.model_copy(update={"link": checked_address("--link", link)})
    if url is None:
        return settings
    if _WEBHOOK in settings.receivers:
        raise LedgerError(f"--webhook adds a receiver named {_WEBHOOK!r}, and {file} has one. Rename that one.")
    receivers = settings.receivers | {_WEBHOOK: Receiver.model_construct(webhook=checked_address("--webhook", url))}
    everything = Route.model_validate({"to": _WEBHOOK, "continue": True})
    routes = None if settings.routes is None else [everything, *settings.routes]
    return settings.model_copy(update={"receivers": receivers, "routes": routes})


def checked_address(option: str, url: str) -> str:
    try:
        return http.checked_url(url)
    except ValueError as error:
        raise LedgerError(f"{option}: {error}.") from None


def senders(settings: Settings, folder: Path | None) -> dict[str, Sender]:
    return {name: _sender(receiver, folder) for name, receiver in settings.receivers.items()}


def digests(settings: Settings, folder: Path) -> dict[str, str]:
    """Of each receiver's address and secret, to tell whether two servers would send alike."""
    return {
        name: digest(f"{one.address} {one.webhook and (one.secret or _shared_secret(folder))}")
        for name, one in settings.receivers.items()
    }


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _sender(receiver: Receiver, folder: Path | None) -> Sender:
    if receiver.alertmanager:
        return Alertmanager(receiver.alertmanager, receiver.headers)
    if receiver.apprise:
        return Chat(receiver.apprise)
    return webhook.Webhook(receiver.address, receiver.secret or _shared_secret(folder), receiver.headers)


@cache
def _say_once(path: Path) -> None:
    log.info("Webhooks are signed with the secret in %s", path)


def _shared_secret(folder: Path | None) -> str:
    """For a webhook with none of its own. Every webhook is signed, so that a receiver can start to check any day."""
    where, secret = SECRET_VARIABLE, os.environ.get(SECRET_VARIABLE)
    if not secret:
        if folder is None:
            raise LedgerError(f"Set {SECRET_VARIABLE}, or give --url the ledger's folder, which keeps the secret.")
        path = folder / "webhook.secret"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, f"{webhook.new_secret()}\n".encode(), 0o600)
        _say_once(path)
        where, secret = str(path), path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        webhook.keys_of(secret)
    except ValueError as error:
        raise LedgerError(f"{where}: {error}") from None
    return secret
