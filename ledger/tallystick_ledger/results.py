"""What a query may use, and what it gives, wherever it runs."""

from typing import Any, NamedTuple


class Limits(NamedTuple):
    rows: int = 100_000
    seconds: float = 10


MOST = Limits(rows=1_000_000, seconds=300)


class Result(NamedTuple):
    """Values are those of JSON. Times are RFC 3339 text in UTC, and a JSON column is text."""

    columns: list[str]
    rows: list[list[Any]]
    truncated: bool = False

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]
