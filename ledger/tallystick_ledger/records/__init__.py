"""Which records differ: between two checkpoints, or between two versions of a partition."""

from tallystick_ledger.records.checkpoints import between_checkpoints
from tallystick_ledger.records.versions import between_versions

__all__ = ["between_checkpoints", "between_versions"]
