"""Files that are locked for as long as the process that made them keeps them open."""

import fcntl
import os
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from tallystick.delivery.spool.lines import UNNAMED

_open_files: "weakref.WeakSet[LockedFile]" = weakref.WeakSet()
# A fork between opening a file and listing it above would leave the child holding the lock.
_opening = threading.RLock()


class LockedFile:
    """Never unlocked, only closed: a lock is shared with forked children, and unlocking would drop it for all."""

    descriptor: int | None = None

    def __init__(self, path: Path, flags: int = os.O_RDWR | os.O_CREAT) -> None:
        """Raise BlockingIOError if another holds the lock."""
        self.path = path
        with _opening:
            self.descriptor = os.open(path, flags, 0o666)
            _open_files.add(self)
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.close()
            raise

    @classmethod
    def create(cls, path: Path, content: bytes) -> "LockedFile":
        """The file appears under its name already locked, and with its content."""
        path.parent.mkdir(parents=True, exist_ok=True)
        file = cls(path.with_suffix(UNNAMED), os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND)
        try:
            file.write(content)
            file.path = file.path.rename(path)
        except OSError:
            file.remove()
            raise
        return file

    def write(self, data: bytes) -> None:
        if self.descriptor is None:
            raise OSError(f"{self.path} is closed")
        while data:
            data = data[os.write(self.descriptor, data) :]

    def remove(self) -> None:
        if self.descriptor is not None:
            with suppress(OSError):
                self.path.unlink()
        self.close()

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)

    def __del__(self) -> None:
        self.close()


def is_abandoned(path: Path) -> bool:
    """Whether the file is there and nobody holds its lock. Raise FileNotFoundError if it is gone."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if os.fstat(descriptor).st_nlink == 0:
            raise FileNotFoundError(path)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def _leave_files_to_parent() -> None:
    """A child that kept them open would make a killed parent look alive."""
    for file in list(_open_files):
        file.close()
    _opening.release()


os.register_at_fork(before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_leave_files_to_parent)
