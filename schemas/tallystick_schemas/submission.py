"""How messages reach a ledger, and what their sender is told."""

from typing import Literal

from msgspec import Struct, field

Channel = Literal["direct", "http"]


class Receipt(Struct):
    """What became of the messages of one request or file. Indexes count its messages from 0."""

    accepted: int = 0
    rejected: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[tuple[int, str]] = field(default_factory=list)

    def extend(self, part: "Receipt", start: int) -> None:
        """Add the receipt for the messages from index `start` on."""
        self.accepted += part.accepted
        self.rejected += [(start + index, reason) for index, reason in part.rejected]
        self.warnings += [(start + index, warning) for index, warning in part.warnings]
