"""The names of measures, and of the columns in them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tallystick.errors import MeasureError
from tallystick_schemas.figures.sketches import Sketch

Path = tuple[str, ...]

_CALL = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)
_QUOTED = r"`(?:[^`]|``)*`"


class Measure(NamedTuple):
    name: str
    """As the user wrote it."""
    function: str
    columns: tuple[str, ...]
    sketch: Sketch | None = None
    """Of a fingerprint: an empty sketch, to be filled with its rows."""

    def renamed(self, renames: Mapping[str, str]) -> "Measure":
        """Follow columns, old name to new, all at once. A struct takes its fields along."""
        columns = tuple(renamed_column(column, renames) for column in self.columns)
        if columns == self.columns:
            return self
        return Measure(f"{self.function}({','.join(columns)})", self.function, columns)


def parse(name: str) -> Measure:
    match = _CALL.fullmatch(name.strip()) if isinstance(name, str) else None
    if not match:
        raise MeasureError(f"{name!r} is not a measure. Write it like 'count' or 'sum(amount)'.")
    columns = [column.strip() for column in _split(match[2], ",")] if match[2] else []
    return Measure(name.strip(), match[1], tuple(columns))


def path_of(column: str) -> Path:
    """A dot reaches into a struct, and backticks quote a name."""
    return tuple(part[1:-1].replace("``", "`") if re.fullmatch(_QUOTED, part) else part for part in _split(column, "."))


def spell(path: Sequence[str]) -> str:
    return ".".join(
        "`" + part.replace("`", "``") + "`" if re.search(r"[.,`]|^\s|\s$|^\*?$", part) else part for part in path
    )


def _split(text: str, separator: str) -> list[str]:
    parts = [""]
    for piece in re.findall(rf"{_QUOTED}|.", text, re.DOTALL):
        if piece == separator:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def renamed_column(column: str, renames: Mapping[str, str]) -> str:
    path = path_of(column)
    by_path = {path_of(old): path_of(new) for old, new in renames.items()}
    if (column,) in by_path:
        return spell(by_path[column,])
    for length in range(len(path), 0, -1):
        if path[:length] in by_path:
            return spell(by_path[path[:length]] + path[length:])
    return column
