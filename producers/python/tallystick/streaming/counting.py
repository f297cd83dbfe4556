"""The measures of single records, which add up to those of a span."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from tallystick.errors import MeasureError
from tallystick.measuring.catalog import known
from tallystick.measuring.keys import Key, Keyed, covering, key_of
from tallystick.measuring.names import Measure, path_of
from tallystick.measuring.totals import How, total_of
from tallystick_schemas.figures import exact, sketches
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.figures.row_hashes import hash_of, row_text

Values = tuple[Any, ...]
"""A record's value for each column that is measured."""

_SUMS = {"sum": How(), "abs_sum": How(absolute=True)}
_ABSENT = object()
_encode = msgspec.json.Encoder(decimal_format="number", order="sorted", enc_hook=str).encode


class Counted(NamedTuple):
    """A message, and the row that it became. Either is None if it counts for nothing."""

    milliseconds: int
    source: Values | None
    row: Values | None
    copies: int = 0
    unchecked: str | None = None


class Counter:
    def __init__(self, measures: str | Iterable[str], key: Keyed) -> None:
        self._key = key_of(key)
        self._width = key.width if isinstance(key, Key) else sketches.LEAST_WIDTH
        self._is_hashed = isinstance(key, Key) and key.mode == "hash"
        self._measures = covering(tuple(dict.fromkeys([*known("count"), *known(measures)])), self._key)
        for measure in self._measures:
            if measure.function not in ("count", "fingerprint", *_SUMS) or "*" in measure.columns:
                raise MeasureError(
                    f"A stream cannot take {measure.name}. Use count, sum, abs_sum, or a fingerprint of named fields."
                )
        self._paths = list(dict.fromkeys(path_of(column) for measure in self._measures for column in measure.columns))
        self._unseen = set(self._paths)

    @property
    def reads_fields(self) -> bool:
        return bool(self._paths)

    @property
    def doubt(self) -> str | None:
        """A mistyped name would be null on both sides, and so agree."""
        return f"no record has had a field {'.'.join(min(self._unseen))}" if self._unseen else None

    def values(self, record: Any) -> Values:
        found = [_reach(record, path) for path in self._paths]
        if self._unseen:
            self._unseen -= {path for path, value in zip(self._paths, found, strict=True) if value is not _ABSENT}
        return tuple(None if value is _ABSENT else value for value in found)

    def figures(self, rows: Sequence[Values], *, with_sketch: bool = False) -> Figures:
        measures, sketch = {}, None
        for measure in self._measures:
            chosen = self._columns(measure.columns, rows)
            measures[measure.name] = _figure(measure, chosen)
            if with_sketch and sketch is None and self._key and (places := self._key.places_in(measure)):
                sketch = sketches.with_rows(sketches.empty(measure.name, places, self._key.mode, self._width), chosen)
        return Figures(measures, None, sketch)

    def key_of(self, row: Values) -> str:
        """A whole number is shown. Any other key is hashed, unless the user has chosen a mode."""
        if self._key is None:
            return ""
        (parts,) = self._columns(self._key.columns, [row])
        if self._key.mode == "hash" and (self._is_hashed or list(map(type, parts)) != [int]):
            return f"#{hash_of(row_text(parts)):016x}"
        return (str(parts[0]) if len(parts) == 1 else _encode(parts).decode())[:100]

    def _columns(self, columns: Sequence[str], rows: Sequence[Values]) -> list[Values]:
        places = [self._paths.index(path_of(column)) for column in columns]
        return [tuple(row[place] for place in places) for row in rows]


def in_types_of(source: Values, row: Values) -> Values:
    """JSON has text for a time or a decimal, which the job may have parsed before it stored the row."""
    return tuple(
        ours if type(ours) is type(theirs) else _as(ours, theirs) for ours, theirs in zip(source, row, strict=True)
    )


def _as(value: Any, example: Any) -> Any:
    if isinstance(example, float) and isinstance(value, Decimal):
        return float(value)
    try:
        return value if example is None else msgspec.convert(value, type(example), strict=False)
    except (msgspec.ValidationError, TypeError):
        return value


def _reach(value: Any, path: Sequence[str]) -> Any:
    for name in path:
        value = value.get(name, _ABSENT) if isinstance(value, Mapping) else getattr(value, name, _ABSENT)
    return _encode(value).decode() if isinstance(value, dict | list | tuple) else value


def _figure(measure: Measure, rows: Sequence[Values]) -> str:
    if measure.function == "count":
        return str(sum(None not in row for row in rows))
    if measure.function == "fingerprint":
        return str(sum(hash_of(row_text(row)) for row in rows) % sketches.PRIME)
    # A float counts as it is printed, so that the sums of any two cuts agree to the last digit.
    total = total_of([Decimal(str(x)) if isinstance(x, float) else x for (x,) in rows], _SUMS[measure.function]).value
    return exact.plain(total) if total.is_finite() else "NaN"
