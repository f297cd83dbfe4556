"""A ledger as its readers see it, here or behind a server: what a query may use, and what it gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Limits(NamedTuple):
    rows: int = 100_000
    seconds: float = 10


MAX_LIMITS = Limits(rows=1_000_000, seconds=300)


class Result(NamedTuple):
    """Values are those of JSON. Times are RFC 3339 text in UTC, and a JSON column is text."""

    columns: list[str]
    rows: list[list[Any]]
    truncated: bool = False

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class Ledger(Protocol):
    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        """On a folder, it sees all that was sent before it."""
