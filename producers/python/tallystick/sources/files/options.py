"""What a user can say about files, where the files do not say it themselves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from tallystick.sources.files.untyped import Type

Note = Callable[[str], None]


class CsvOptions(NamedTuple):
    separator: str | None = None
    has_header: bool = True
    encoding: str | None = None
    has_backslashes: bool = False
    """A quote inside quotes follows a backslash, as Spark writes it, and is not doubled."""


class Options(NamedTuple):
    csv: CsvOptions = CsvOptions()
    decimal: Literal[".", ","] | None = None
    """Given, it also lets numbers have separators of thousands, currency signs and brackets."""
    odd_rows: Literal["keep", "skip"] | None = None
    nulls: Sequence[str] = ()
    as_atum: bool = False
    """Null is a distinct value, and text that is not a plain number is left out without a question."""
    types: Mapping[str, Type] = {}
    """Of columns, whatever they look like."""
    has_trailer: bool = False
    """The last line of each file is its control record."""
