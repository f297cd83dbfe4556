"""Signing a folder's logs. The private key is one file; the public keys, past and present, are kept with the logs."""

import os
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from tallystick_ledger.audit.log import FILE, NAMES, Log, Name, origin_of
from tallystick_ledger.audit.signed_notes import Head, Signer
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.files import write_atomically
from tallystick_schemas import formats

KEY_FILE = "signing.key"
KEY_VARIABLE = "TALLYSTICK_SIGNING_KEY_FILE"


class SignedHeads(Struct):
    """How the logs stand at one moment."""

    format: int
    origin: str
    through: int
    keys: list[str]
    """Oldest first."""
    heads: dict[Name, str]
    """The latest that was signed of each log, if any was."""


def last_heads(log: Log) -> SignedHeads:
    with log.writing():
        return _last_heads(log)


def sign(log: Log) -> SignedHeads:
    """A head is stored before anyone sees it, and must extend the last, so that no two of one origin disagree."""
    with log.writing():
        key, before = _signer(log), _last_heads(log)
        for name in NAMES:
            log.store_tiles(name)
            subtree, size = log.subtrees(name), log.size(name)
            last = Head.parse(before.heads[name]) if name in before.heads else None
            if last and (last.size > size or subtree(0, last.size) != last.root):
                raise LedgerError(
                    f"The {name} log in {log.folder / FILE} no longer fits the head that it last signed, so nothing "
                    "was signed. Run `tallystick verify`, and restore the folder from a backup."
                )
            note = key.sign(str(Head(origin_of(log.origin, name), size, subtree(0, size))))
            log.db.execute("replace into heads values (?, ?, ?)", [name, size, note])
        return _last_heads(log)


def signer(log: Log) -> Signer:
    with log.writing():
        return _signer(log)


def rotate(log: Log) -> SignedHeads:
    """The old private key is destroyed. Its public key stays, so the heads that it signed can still be checked."""
    with log.writing():
        _make_key(_key_file(log))
    return sign(log)


def signed_sizes(log: Log, name: Name, most: int) -> list[int]:
    sql = "select size from heads where log = ? order by size desc limit ?"
    return [size for (size,) in log.db.execute(sql, [name, most])]


def _last_heads(log: Log) -> SignedHeads:
    heads = {name: note for name, note, _ in log.db.execute("select log, note, max(size) from heads group by log")}
    return SignedHeads(formats.LOG.current, log.origin, log.through(), _keys(log), heads)


def _keys(log: Log) -> list[str]:
    return [key for (key,) in log.db.execute("select key from keys order by rowid")]


def _key_file(log: Log) -> Path:
    return Path(os.environ.get(KEY_VARIABLE) or log.folder / KEY_FILE)


def _signer(log: Log) -> Signer:
    path = _key_file(log)
    if not path.exists():
        if log.has_signed():
            raise LedgerError(
                f"The signing key {path} is gone, so nothing was signed. Put it back, set {KEY_VARIABLE} to where "
                "it is, or make a new one with `tallystick key --rotate`."
            )
        _make_key(path)
    found = Signer(log.origin, _read_key(path))
    log.db.execute("insert or ignore into keys values (?)", [str(found.key)])
    return found


def _read_key(path: Path) -> Ed25519PrivateKey:
    try:
        private = serialization.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise LedgerError(f"{path} could not be read: {error.strerror}. Sign as the user who owns it.") from None
    except (ValueError, TypeError):
        private = None
    if not isinstance(private, Ed25519PrivateKey):
        raise LedgerError(f"{path} is not an Ed25519 key in PEM with no password. Restore it, or rotate the key.")
    with suppress(OSError):  # A copy may have lost the mode. A mounted secret's cannot be changed.
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
    return private


def _make_key(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        write_atomically(path, pem, 0o600)
    except OSError as error:
        raise LedgerError(f"No key could be written to {path}: {error.strerror}. Nothing was changed.") from None
