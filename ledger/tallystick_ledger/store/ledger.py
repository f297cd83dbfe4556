"""A ledger as its readers see it, here or behind a server: what a query may use, and what it gives."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tallystick_ledger.errors import QueryError


class Limits(NamedTuple):
    rows: int = 100_000
    seconds: float = 10


MAX_LIMITS = Limits(rows=1_000_000, seconds=300)


class Result(NamedTuple):
    """Values are those of JSON. Times are RFC 3339 text in UTC, and a JSON column is text."""

    columns: list[str]
    rows: list[list[Any]]
    truncated: bool = False
    types: Sequence[str] = ()
    """Each column's, as DuckDB names it."""

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class Ledger(Protocol):
    @abstractmethod
    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        """On a folder, it sees all that was sent before it."""

    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """Every row, for a caller that a truncated answer would mislead."""
        return self._whole(sql, params).rows

    def records(self, sql: str, params: Sequence[Any] = ()) -> list[dict[str, Any]]:
        return self._whole(sql, params).records()

    def _whole(self, sql: str, params: Sequence[Any]) -> Result:
        result = self.query(sql, params, MAX_LIMITS)
        if result.truncated:
            raise QueryError(f"The answer has more than {MAX_LIMITS.rows:,} rows, which is the limit. Ask about less.")
        return result


class Growing(Ledger, Protocol):
    @property
    def last_entry(self) -> int: ...


class EntrySink(Protocol):
    def append(self, lines: list[bytes], positions: dict[str, int]) -> None:
        """Store encoded entries, and the caller's positions in its input, in one transaction."""

    def positions(self) -> dict[str, int]: ...
