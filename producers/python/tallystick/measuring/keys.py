"""The key that a user names, and the fingerprint that carries its sketch."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from hashlib import sha256
from typing import TypeAlias, get_args

from tallystick.errors import MeasureError
from tallystick.measuring.names import Measure, path_of, renamed_column, spell
from tallystick.measuring.scan import Scan
from tallystick_schemas import limits
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.sketches import Mode

_RECORDS_A_CELL = 2.5
_EVERY_COLUMN = ("*",)


class Key:
    """The columns that tell records apart. A checkpoint with a key carries a sketch, which can name records.

    mode: "hash" sends only hashes of keys. "int" and "text" let the ledger show the keys themselves.
    capacity: how many differing rows can be named. A changed record takes two.
    """

    def __init__(self, *columns: str, mode: Mode = "hash", capacity: int = 300) -> None:
        if not columns or not all(isinstance(column, str) and column.strip() not in ("", "*") for column in columns):
            raise MeasureError('A key needs the names of its columns, as in key="id" or key=["shop", "id"].')
        if mode not in get_args(Mode):
            raise MeasureError(f"A key's mode must be 'hash', 'int' or 'text', not {mode!r}.")
        if mode == "int" and len(columns) > 1:
            raise MeasureError("An 'int' key has one column. Use 'text' or 'hash' for several.")
        widest = 1 << (limits.SKETCH_BYTES // (sketches.PARTS * sketches.cell_bytes(mode))).bit_length() - 1
        most = int(widest * _RECORDS_A_CELL)
        if type(capacity) is not int or not 0 < capacity <= most:
            raise MeasureError(f"The capacity of a {mode!r} key must be from 1 to {most:,}, not {capacity!r}.")
        self.columns, self.mode, self.capacity = tuple(dict.fromkeys(columns)), mode, capacity

    @property
    def width(self) -> int:
        width = sketches.DEFAULT_WIDTH // 2
        while width * _RECORDS_A_CELL < self.capacity:
            width *= 2
        return width

    def renamed(self, renames: Mapping[str, str]) -> "Key":
        key = copy(self)
        key.columns = tuple(renamed_column(column, renames) for column in self.columns)
        return key

    def places_in(self, measure: Measure) -> list[int] | None:
        """Where the key's columns are in a fingerprint, if all are there."""
        paths = [path_of(column) for column in measure.columns] if measure.function == "fingerprint" else []
        places = [
            next((n for n, path in enumerate(paths) if path in (path_of(column), (column,))), -1)
            for column in self.columns
        ]
        return None if -1 in places else places

    def __repr__(self) -> str:
        return f"Key({', '.join(map(repr, self.columns))}, mode={self.mode!r}, capacity={self.capacity})"


Keyed: TypeAlias = Key | str | Iterable[str] | None


def key_of(key: Keyed) -> Key | None:
    if key is None or isinstance(key, Key):
        return key
    return Key(*key) if isinstance(key, Iterable) and not isinstance(key, str) else Key(key)


def covering(measures: Sequence[Measure], key: Key | None) -> tuple[Measure, ...]:
    """The measures, with a fingerprint of the key alone unless another holds it."""
    if key is None or any(_is_of_all(measure) or key.places_in(measure) for measure in measures):
        return tuple(measures)
    return (*measures, fingerprint_of([spell(path_of(column)) for column in key.columns]))


def settled(
    scan: Scan | None, measures: Sequence[Measure], key: Key | None, *, insists: bool = False
) -> tuple[Measure, ...]:
    """The measures as one checkpoint takes them. The first fingerprint that holds the key is given the sketch.

    `fingerprint(*)` is named after the columns that it finds, so that it is never compared with one of other columns.
    With `insists`, a key that is not there is an error, and is not taken for one that was dropped.
    """
    if key is None and not any(map(_is_of_all, measures)):
        return tuple(measures)
    found: dict[str, Measure] = {}
    for measure in measures:
        if scan is not None and _is_of_all(measure):
            measure = fingerprint_of([spell([name]) for name in sorted(scan.fields(None))])
        if key is not None and (places := key.places_in(measure)):
            measure, key = measure._replace(sketch=sketches.empty(measure.name, places, key.mode, key.width)), None
        found.setdefault(measure.name, measure)
    if key is not None and scan is not None and insists:
        for column in key.columns:
            scan.column(column)
        raise MeasureError(f"No fingerprint holds the key {', '.join(key.columns)}. Spell it as the data does.")
    return tuple(found.values())


def _is_of_all(measure: Measure) -> bool:
    return measure.function == "fingerprint" and measure.columns == _EVERY_COLUMN


def fingerprint_of(columns: Sequence[str]) -> Measure:
    listed = ",".join(columns)
    if len(listed) > limits.NAME_CHARACTERS - len("fingerprint()"):
        listed = f"{len(columns)} columns {sha256(listed.encode()).hexdigest()[:16]}"
    return Measure(f"fingerprint({listed})", "fingerprint", tuple(columns))
