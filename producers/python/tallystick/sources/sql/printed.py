"""What `pushdown` needs of a database. The columns' types are not known, so the SQL asks for them as it runs."""

from collections.abc import Sequence
from typing import Literal, Protocol

from tallystick_schemas.figures.sketches import Sketch


class PrintedDialect(Protocol):
    fence: str
    """What keeps a subquery from being merged into the query around it."""
    pinning: str
    """What follows the table, so that no setting of the connection changes a figure."""

    def quoted(self, name: str) -> str: ...

    def literal(self, text: str) -> str: ...

    def present(self, x: str) -> str:
        """A test that the value is neither null nor NaN."""

    def number(self, x: str) -> str: ...

    def total(self, x: str, term: str) -> str:
        """The sum of a term that is made from `number(x)`, as text."""

    def float_bits(self, x: str) -> str:
        """32 or 64 for a float, and else null."""

    def extreme(self, x: str, which: Literal["min", "max"]) -> str:
        """As the SDK spells it."""

    def field(self, x: str) -> str: ...

    def hash_steps(self, fields: Sequence[str]) -> tuple[str, str]:
        """A row's digest, and its hash in terms of that digest as `{0}`."""

    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        """As `Dialect.cells` gives them."""
