"""Where events wait on the job's own machine until the ledger has confirmed them."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tallystick.delivery.spool import NewerFormat, Reader, Writer
from tallystick.delivery.spool.lines import EVENTS
from tallystick.delivery.spool.locks import LockedFile
from tallystick.delivery.spool.writer import Place
from tallystick.delivery.transports import Transport, Undelivered
from tallystick.settings import Target, topic_prefix

REQUEST_EVENTS = 500
_REQUEST_BYTES = 2 * 1024 * 1024
_SENT = ".sent"
_LABEL = "ledger"


class Busy(Undelivered):
    """Another process is delivering the same backlog."""


class Unreadable(Undelivered):
    """The backlog is there, and this process cannot read it."""


class Outbox:
    """One ledger's waiting events. Beside each file, NAME.sent holds the position that the ledger has confirmed."""

    def __init__(self, target: Target) -> None:
        self.label = f"{target} with the prefix {topic_prefix()}" if target.kind == "kafka" else str(target)
        self._key = sha256(os.fsencode(self.label)).hexdigest()[:16]
        self._writer: Writer | None = None
        self.directory: Path | None = None

    def keep(self, event: bytes) -> Place:
        """Raise OSError if there is no room for the event anywhere."""
        if self._writer:
            return self._writer.append(event)
        failure = OSError("no folder for the outbox can be made")
        for directory in (root / self._key for root in _roots(create=True)):
            writer = Writer(directory)
            try:
                place = writer.append(event)
            except OSError as error:
                failure = error
                continue
            self._writer, self.directory = writer, directory
            with suppress(OSError):
                (directory / _LABEL).write_bytes(os.fsencode(self.label))
            return place
        raise failure

    def confirm(self, places: Iterable[Place]) -> None:
        if self.directory:
            _store(self.directory, dict(places))

    def close(self, *, delivered: Iterable[str] = ()) -> None:
        """Leave what is left to the next job, after removing the files that are wholly delivered."""
        if self._writer and self.directory:
            with suppress(OSError):
                for name in delivered:
                    (self.directory / name).unlink(missing_ok=True)
                    _store(self.directory, {name: None})
            self._writer.close()

    def deliver_backlog(self, transport: Transport) -> Iterator[int]:
        """Send what finished or dead processes left, oldest first. Yield the size of each delivery."""
        for directory in (root / self._key for root in _roots()):
            try:
                if any(directory.glob("*" + EVENTS)):
                    yield from _deliver(directory, transport)
            except (OSError, NewerFormat) as error:
                raise Unreadable(f"the outbox cannot be read: {error}") from error

    def has_backlog(self) -> bool:
        return any(any((root / self._key).glob("*" + EVENTS)) for root in _roots())

    def others(self) -> list[str]:
        """The other ledgers that have events waiting here."""
        labels = (path for root in _roots() for path in root.glob(f"*/{_LABEL}") if any(path.parent.glob("*" + EVENTS)))
        return sorted({os.fsdecode(path.read_bytes()) for path in labels} - {self.label})


def first_request(events: Iterable[bytes]) -> list[bytes]:
    """As many of the events as belong in one delivery."""
    taken: list[bytes] = []
    size = 0
    for event in events:
        size += len(event)
        if taken and (size > _REQUEST_BYTES or len(taken) == REQUEST_EVENTS):
            break
        taken.append(event)
    return taken


def _deliver(directory: Path, transport: Transport) -> Iterator[int]:
    try:
        lock = LockedFile(directory / "delivering.lock")
    except BlockingIOError:
        raise Busy("another process is delivering the outbox") from None
    try:
        # Small batches keep the stored positions close behind the ledger, so that little is ever sent twice.
        for batch in Reader(directory, finished_only=True, lines=REQUEST_EVENTS).batches(_positions(directory)):
            # A torn line was never part of a run. If it is missed, the gap in `seq` says so.
            events: Sequence[bytes] = [line.data for line in batch.lines if not line.problem]
            count = len(events)
            while request := first_request(events):
                transport.deliver(request)
                events = events[len(request) :]
            _store(directory, batch.positions)
            yield count
    finally:
        lock.close()


def _positions(directory: Path) -> dict[str, int]:
    positions = {}
    for path in directory.glob("*" + _SENT):
        with suppress(OSError, ValueError):
            positions[path.stem] = int(path.read_bytes())
    return positions


def _store(directory: Path, positions: Mapping[str, int | None]) -> None:
    """A position that is not stored only means a repeat, which the ledger ignores."""
    for name, position in positions.items():
        with suppress(OSError):
            if position is None:
                (directory / (name + _SENT)).unlink()
            else:
                (directory / (name + _SENT)).write_bytes(b"%d" % position)


def _roots(*, create: bool = False) -> Iterator[Path]:
    """The user's own folder, then a temporary one for jobs whose home is missing, read-only or full."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    if chosen := os.environ.get("TALLYSTICK_OUTBOX"):
        yield Path(chosen).absolute()
        return
    if Path(state).is_absolute():
        yield Path(state, "tallystick", "outbox")
    try:
        spare = Path(tempfile.gettempdir(), f"tallystick-outbox-{os.getuid()}")
        if create:
            spare.mkdir(mode=0o700, exist_ok=True)
        # Anyone can make a folder of this name, and its events would go out under our token.
        is_ours = spare.lstat().st_uid == os.getuid()
    except OSError:
        return
    if is_ours:
        yield spare
