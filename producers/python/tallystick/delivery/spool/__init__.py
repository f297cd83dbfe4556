"""Append-only files of events: the inbox of an embedded ledger, and the outbox of a job.

Each writer has a file of its own, and holds `flock` on it. A file gets its name only once it is locked, so a file
whose lock is free will never grow again. A run's claim is a second locked file, which outlives any switch of files.
"""

from tallystick.delivery.spool.claims import Claim, HeldClaim
from tallystick.delivery.spool.lines import Line
from tallystick.delivery.spool.reader import Batch, Reader
from tallystick.delivery.spool.writer import Writer
from tallystick_schemas.formats import NewerFormat

__all__ = ["Batch", "Claim", "HeldClaim", "Line", "NewerFormat", "Reader", "Writer"]
