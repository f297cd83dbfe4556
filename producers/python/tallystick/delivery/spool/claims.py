"""A claim says that a run's process is alive. The kernel frees its lock however the process ends."""

import os
from pathlib import Path
from typing import NamedTuple

from tallystick.delivery.spool.lines import CLAIM, HEADER, header_size
from tallystick.delivery.spool.locks import LockedFile


class HeldClaim:
    def __init__(self, directory: str | os.PathLike[str], run: str) -> None:
        self._file = LockedFile.create(Path(directory, os.urandom(12).hex() + CLAIM), HEADER + run.encode() + b"\n")

    def release(self) -> None:
        """Call this once the run's end is written."""
        self._file.remove()


class Claim(NamedTuple):
    run: str
    path: Path

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)


def read_claim(path: Path) -> Claim | None:
    """None for a claim that a power cut damaged."""
    content = path.read_bytes()
    start = header_size(content, str(path))
    if not start or len(content) < start + 2 or not content.endswith(b"\n"):
        return None
    return Claim(content[start:-1].decode(errors="replace"), path)
