"""A private DuckDB for rows that are pulled. It spills to a folder that only its user can read, and removes it."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from tallystick.errors import SourceError, warn

T = TypeVar("T")
Say = Callable[[str], None]

_PREFIX = "tallystick-rows-"
_IN_USE = "in use"
_MEGABYTES, _MEGABYTES_A_THREAD, _MEGABYTES_A_COLUMN = 160, 64, 3
_MOST_THREADS = 8
_NO_ROOM = re.compile("No space left|Disk quota exceeded|File too large|max_temp_directory_size")


class Workspace:
    def __init__(self, folder: Path, note: Say, progress: Say) -> None:
        self.folder, self.progress = folder, progress
        self._note, self._said = note, set[str]()
        self._numbers, self._megabytes = count(), 0
        self._threads = min(os.cpu_count() or 1, _MOST_THREADS)
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "preserve_insertion_order": False,
            "temp_directory": str(folder / "spill"),
            "threads": self._threads,
        }
        self.duck = duckdb.connect(config=settings)
        self.duck.execute(
            "SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET python_enable_replacements = false"
        )
        self.make_room(0)

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._note(text)

    def make_room(self, columns: int) -> None:
        """Memory grows with the width of the rows, and not with their number."""
        megabytes = _MEGABYTES + self._threads * (_MEGABYTES_A_THREAD + _MEGABYTES_A_COLUMN * columns)
        self._megabytes = max(self._megabytes, megabytes)
        self.duck.execute(f"SET memory_limit = '{self._megabytes}MB'")

    def with_room(self, work: Callable[[], T]) -> T:
        """Long values need more memory than their columns suggest, so work that runs out is done again with more."""
        while True:
            try:
                return work()
            except (duckdb.Error, SourceError) as error:
                most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2_000_000
                if "Out of Memory" not in str(error) or is_full(error) or self._megabytes >= most:
                    raise
                self._megabytes = min(3 * self._megabytes, most)
                self.make_room(0)

    def new_path(self) -> Path:
        return self.folder / str(next(self._numbers))

    def keep(self, rows: duckdb.DuckDBPyRelation | str) -> str:
        """The name of a new table that holds the rows."""
        name = f"t{next(self._numbers)}"
        if isinstance(rows, str):
            self.with_room(lambda: self.duck.execute(f"CREATE TABLE {name} AS {rows}"))
        else:
            rows.create(name)
        return name

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self.with_room(lambda: self.duck.execute(query).fetchall())


@contextmanager
def opened(note: Say = warn, progress: Say = lambda text: None) -> Iterator[Workspace]:
    _remove_abandoned()
    try:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX)))
            lock = stack.enter_context((folder / "new").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            (folder / "new").rename(folder / _IN_USE)
            workspace = Workspace(folder, note, progress)
            stack.callback(workspace.duck.close)
            yield workspace
    except (duckdb.Error, OSError) as error:
        if isinstance(error, OSError) and not is_full(error):
            raise
        raise failure("The rows cannot be compared", error) from None


def is_full(error: Exception) -> bool:
    return bool(_NO_ROOM.search(str(error)))


def failure(what: str, error: Exception) -> SourceError:
    if is_full(error):
        folder = tempfile.gettempdir()
        return SourceError(f"{what}: the disk of {folder} is full. Make room there, or set TMPDIR to another folder.")
    return SourceError(f"{what}: {str(error).strip().partition(chr(10))[0] or type(error).__name__}")


def _remove_abandoned() -> None:
    """Rows that a killed process left. A living one holds its lock."""
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_IN_USE}"):
        with suppress(OSError):
            if mark.parent.lstat().st_uid == os.getuid():
                with mark.open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(mark.parent)
