"""What a database must be able to spell to take measures where its rows lie.

A value's form is one of `integer`, `boolean`, `decimal`, `float`, `text`, `date`, `timestamp`, `time` and `bytes`.
PostgreSQL also has `interval`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tallystick.errors import MeasureError
from tallystick.measuring import floats, row_sql
from tallystick_schemas.figures.row_hashes import NULL
from tallystick_schemas.figures.sketches import Sketch


class Dialect(ABC):
    name: str
    arithmetic: floats.Arithmetic

    def quoted(self, name: str) -> str:
        return row_sql.quoted(name)

    @abstractmethod
    def field(self, x: str, form: str) -> str:
        """The text of one value, which is null for a null. `row_hashes` defines it."""

    def joined(self, fields: Sequence[str]) -> str:
        return "concat(" + ", '|', ".join(f"coalesce({text}, '{NULL}')" for text in fields) + ")"

    @abstractmethod
    def hashed(self, fields: Sequence[str]) -> str:
        """A row's hash, as an unsigned number."""

    @abstractmethod
    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        """A query of the cells that hold any row: `place`, `n`, `c`, and the sums `w0`, `w1` and so on."""

    @abstractmethod
    def text(self, number: str) -> str:
        """A number with all its digits, for the driver to hand over."""

    def widened(self, number: str, form: str) -> str:
        """An exact number whose size and sum cannot overflow."""
        return number

    @abstractmethod
    def extreme(self, x: str, form: str, which: str) -> str:
        """`min` or `max`, in which no collation has a say. It is null if there is no value."""

    def group_key(self, x: str, form: str) -> tuple[str, str]:
        """What to group by, so that no collation has a say, and how to select the group's value."""
        return x, x

    @abstractmethod
    def trimmed(self, text: str) -> str: ...

    def unless_empty(self, text: str) -> str:
        return f"CASE WHEN length({text}) > 0 THEN {text} END"

    @abstractmethod
    def rounded(self, number: str, form: str, places: int) -> str:
        """With halves away from zero."""

    @abstractmethod
    def cut(self, x: str, form: str, microseconds: int) -> str:
        """A timestamp or a time, rounded down to a multiple of a step that is at most a second."""

    def _refuse_text_keys(self, blank: Sketch) -> None:
        if blank.mode == "text":
            raise MeasureError(f"{self.name} cannot sketch a 'text' key where it lies. Use the mode 'hash' or 'int'.")
