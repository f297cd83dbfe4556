"""Keeping a folder's copy of the shared logs in step with the servers' records.

| record | holds |
| --- | --- |
| `origin` | The logs' name |
| `leaves/LOG/START` | Up to 256 leaves, end to end |
| `key/KEY`, `head/LOG/SIZE` | A public key, and a head that was signed |
"""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from tallystick_ledger.audit import log, shared_log, signing
from tallystick_ledger.audit.log import DIGEST_BYTES, NAMES, Name
from tallystick_ledger.audit.shared_log import SharedLog
from tallystick_ledger.audit.signed_notes import Head
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.by_table import NOT_AN_ENTRY
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.lease import Lease, Tenure

_PREFIX = "log/"
_IN_A_RECORD = 256
_RECORDS_AT_ONCE = 200
_IN_A_COMMIT = _RECORDS_AT_ONCE * _IN_A_RECORD
_CATCH_UP_SECONDS = 2
_TAKEOVER_SECONDS = 30
# Each server makes its own stray of such a record, with its own time, and its own receipts for what it removes.
_NOTED_HERE = """
    select n from entry.stray where n > $1 and reason = $2
    union all select n from entry.erasure where n > $1 union all select n from entry.pruning where n > $1
"""


class Sharing:
    def __init__(self, folder: Path, store: Store, lease: Lease) -> None:
        self._folder, self._store, self._lease = folder, store, lease
        self._origin: str | None = None
        self._published: dict[Name, int] = dict.fromkeys(NAMES, 0)
        self._through = -1
        self._told: set[str] = set()
        self._arrived: list[tuple[str, bytes]] = []
        self._updating = threading.Lock()
        lease.listen(_PREFIX, self._hear)

    def update(self, seconds: float = _CATCH_UP_SECONDS) -> int:
        """Return the number of the entry up to which this ledger is in the shared logs, or -1 if that is not known."""
        with self._updating:
            origin, tenure, arrived = self._origin, self._lease.tenure, list(self._arrived)
            if origin and not arrived and self._through == self._store.last_entry:
                return self._through
            # A leaf is taken only after its entry, so that a ledger which lacks one has lost it.
            is_level = self._lease.await_ledger(seconds)
            with log.opened(self._folder, self._store) as own:
                if not is_level or origin != self._origin or not (origin or tenure):
                    return -1
                if not shared_log.exists(self._folder):
                    shared_log.create(own, origin, has_unshared=bool(self._unshared(0)))
                with shared_log.opened(own) as shared:
                    if origin:
                        self._take(shared, arrived)
                    elif tenure:
                        self._found(shared, tenure)
                    unshared = self._unshared(shared.through())
                    if tenure and (not origin or self._is_all_taken(shared)):
                        self._extend(shared, tenure, unshared)
                    self._through = shared.note_progress(unshared)
                    return self._through

    def await_entries(self) -> None:
        """Wait until the shared logs have every entry that the ledger has now."""
        last, deadline = self._store.last_entry, time.monotonic() + _TAKEOVER_SECONDS
        while self.update() < last:
            if time.monotonic() > deadline:
                raise LedgerError("Nothing was signed: no server that holds the lease has logged the newest entries.")
            time.sleep(0.25)

    def await_others(self) -> None:
        """Take in what other servers have signed by now. With Kafka away, what is here has to do."""
        self.update(_CATCH_UP_SECONDS * 5)

    def announce(self, signed: signing.SignedHeads) -> None:
        """Wait a little for the other servers to have the heads, before anyone else does."""
        heads = [(name, Head.parse(note).size, note) for name, note in signed.heads.items()]
        keys, deadline = self._tell(signed.keys, heads), time.monotonic() + 5 * _CATCH_UP_SECONDS
        while not keys <= self._told and time.monotonic() < deadline:
            time.sleep(0.02)

    def _unshared(self, after: int) -> list[int]:
        return [n for (n,) in self._store.rows(_NOTED_HERE, [after, NOT_AN_ENTRY])]

    def _tell(self, keys: list[str], heads: list[tuple[Name, int, str]]) -> set[str]:
        texts = {f"key/{key}": key for key in keys} | {f"head/{name}/{size}": note for name, size, note in heads}
        for key, text in texts.items():
            if key not in self._told:
                self._lease.tell(_PREFIX + key, text.encode())
        return set(texts)

    def _hear(self, key: str, value: bytes) -> None:
        if key == "origin":
            self._origin = value.decode()
            return
        if key.startswith("leaves/"):
            name, start = _place(key)
            self._published[name] = max(self._published[name], start + len(value) // DIGEST_BYTES)
        else:
            self._told.add(key)
        self._arrived.append((key, value))

    def _take(self, shared: SharedLog, arrived: list[tuple[str, bytes]]) -> None:
        if self._origin not in (None, shared.origin):
            raise LedgerError(
                f"{self._folder / shared_log.FILE} is of {shared.origin}, and the other servers sign {self._origin}. "
                "Keep a copy of that file for the heads that it has signed, then delete it."
            )
        found = dict(arrived)
        tiles = sorted((_place(key), value) for key, value in found.items() if key.startswith("leaves/"))
        for name in NAMES:
            known = shared.size(name) - _IN_A_RECORD
            new = [(start, value) for (of, start), value in tiles if of == name and start >= known]
            for some in (new[first : first + _RECORDS_AT_ONCE] for first in range(0, len(new), _RECORDS_AT_ONCE)):
                shared.append(name, some[0][0], _split(b"".join(value for _, value in some)))
        keys = [value.decode() for key, value in found.items() if key.startswith("key/")]
        shared.remember(keys, [(*_place(key), note.decode()) for key, note in found.items() if key.startswith("head/")])
        del self._arrived[: len(arrived)]

    def _is_all_taken(self, shared: SharedLog) -> bool:
        return all(shared.size(name) >= size for name, size in self._published.items())

    def _found(self, shared: SharedLog, tenure: Tenure) -> None:
        """Publish all that this folder has. The origin goes last, since the others wait for it."""
        for name in NAMES:
            for start in range(0, shared.size(name), _IN_A_COMMIT):
                tenure.commit(dict(_records(name, start, shared.hashes(name, start, start + _IN_A_COMMIT))))
        tenure.commit({f"{_PREFIX}origin": shared.origin.encode()})
        self._tell(signing.last_heads(shared).keys, shared.db.execute("select * from main.heads").fetchall())

    def _extend(self, shared: SharedLog, tenure: Tenure, unshared: list[int]) -> None:
        """A leaf is in the copy only once the other servers can have it, so no two of them sign different orders."""
        for name in NAMES:
            while new := [hashed for _, hashed in shared.absent(name, _IN_A_COMMIT, unshared)]:
                start = shared.size(name) // _IN_A_RECORD * _IN_A_RECORD
                hashes = shared.hashes(name, start, shared.size(name)) + new
                tenure.commit(dict(_records(name, start, hashes)))
                shared.append(name, start, hashes)
                if len(new) < _IN_A_COMMIT:
                    break


def _place(key: str) -> tuple[Name, int]:
    _, name, number = key.split("/")
    return cast(Name, name), int(number)


def _split(leaves: bytes) -> list[bytes]:
    return [leaves[start : start + DIGEST_BYTES] for start in range(0, len(leaves), DIGEST_BYTES)]


def _records(name: Name, start: int, hashes: list[bytes]) -> Iterator[tuple[str, bytes]]:
    for first in range(0, len(hashes), _IN_A_RECORD):
        yield f"{_PREFIX}leaves/{name}/{start + first}", b"".join(hashes[first : first + _IN_A_RECORD])
