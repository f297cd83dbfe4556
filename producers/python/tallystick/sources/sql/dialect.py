"""What each database must be able to spell. The columns' types are not known, so the SQL asks for them as it runs."""

from collections.abc import Sequence
from typing import Literal, Protocol

from tallystick_schemas.figures.sketches import Sketch


class Dialect(Protocol):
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

    def sketch_steps(self, blank: Sketch, fields: Sequence[str]) -> list[str]:
        """As `row_sql.sketch_steps` gives them."""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
