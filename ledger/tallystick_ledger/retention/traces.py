"""A redacted run's text in the folder's other files: the inbox, the outbox, and the free pages of each SQLite file."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tallystick.delivery.spool import lines
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify import service
from tallystick_ledger.store.folder import Folder
from tallystick_schemas import canonical, intake
from tallystick_schemas.entries import REDACTED

OUTBOX = service.FILE

_WAIT_SECONDS = 120
# A message may clip a text, so it is known by its start. A very short one could be any word.
_SHORTEST_TEXT, _START_OF_A_TEXT = 6, 40
_COPIES = {"messages": "body", "notices": "row"}


def blank_the_inbox(folder: Folder, run: str, before: int) -> None:
    """A file stays for as long as its writer lives. The run's lines are folded, so each becomes a heartbeat."""
    beat = canonical.dumps({"type": "heartbeat", "run": run})
    for path in folder.inbox.glob(f"*{lines.EVENTS}"):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            for raw in iter(file.readline, b""):
                line = lines.decode(raw[:-1], before + 1)
                if line.received <= before and _is_of(run, line.data):
                    room = len(raw) - len(lines.encode(line.received, b""))
                    file.seek(-len(raw), 1)
                    file.write(lines.encode(line.received, (beat if len(beat) <= room else b"").ljust(room)))


def _is_of(run: str, message: bytes) -> bool:
    result = intake.read(message)
    if isinstance(result, intake.Rejected):
        return result.run == run
    return any(getattr(parsed.event, "run", None) == run for parsed in result.events)


def blank_the_outbox(folder: Folder, texts: list[str]) -> None:
    """A message that is still to be sent goes out without these texts."""
    starts = {line.strip()[:_START_OF_A_TEXT] for text in texts for line in text.splitlines()}
    starts = {start for start in starts if len(start) >= _SHORTEST_TEXT}
    if not (folder.path / OUTBOX).exists():
        return
    with _opened(folder.path / OUTBOX) as db, db:
        db.execute("begin immediate")
        for (table,) in db.execute("select name from sqlite_schema where name in ('messages', 'notices')").fetchall():
            column = _COPIES[table]
            for row, stored in db.execute(f"select rowid, {column} from {table} where length({column})").fetchall():
                if (new := _without(old := json.loads(stored), starts)) != old:
                    text = json.dumps(new).encode() if isinstance(stored, bytes) else json.dumps(new)
                    db.execute(f"update {table} set {column} = ? where rowid = ?", [text, row])


def _without(value: Any, starts: set[str]) -> Any:
    if isinstance(value, dict):
        return {name: _without(item, starts) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(item, starts) for item in value]
    return "\n".join(_cut(line, starts) for line in value.split("\n")) if isinstance(value, str) else value


def _cut(line: str, starts: set[str]) -> str:
    places = [place for start in starts if (place := line.find(start)) >= 0]
    return line[: min(places)] + REDACTED if places else line


def vacuum(*paths: Path) -> None:
    """What SQLite has deleted lies in its free pages and its log until then."""
    for path in paths:
        if path.exists():
            with _opened(path) as db:
                db.execute("vacuum")
                if db.execute("pragma wal_checkpoint(truncate)").fetchone()[0]:
                    raise sqlite3.OperationalError("another program is reading it")


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as db:
            yield db
    except sqlite3.Error as error:
        raise LedgerError(
            f"{path} could not be rewritten: {error}. Check the free space, and run this again."
        ) from None
