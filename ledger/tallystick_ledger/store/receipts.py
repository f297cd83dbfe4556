"""The entries by which a ledger accounts for what it has erased or dropped.

The journal holds them like any other. They speak of this ledger's own numbering, so no topic carries them.
"""

from typing import Literal

from tallystick_schemas.entries import BaseEntry


class ErasureEntry(BaseEntry, frozen=True, kw_only=True):
    """A redaction has changed entry `target`. While its digest is `digest`, the logs take `original` for it."""

    entry: Literal["erasure"] = "erasure"
    run: str
    target: int
    original: str
    digest: str


class PruningEntry(BaseEntry, frozen=True, kw_only=True):
    """Runs were dropped. It fixes what is left, so that nothing more can go missing under its cover."""

    entry: Literal["pruning"] = "pruning"
    horizon: int
    """The `n` of the horizon that it carries out."""
    is_last: bool
    """A large prune takes several."""
    runs: int
    through: int
    kept: str
    """A digest of the numbers of the logs' entries up to `through` that are left."""
    leaves: int
    """How many leaves of the two logs have no entry from now on."""


Receipt = ErasureEntry | PruningEntry
MODELS: dict[str, type[Receipt]] = {"erasure": ErasureEntry, "pruning": PruningEntry}
