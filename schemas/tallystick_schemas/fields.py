"""The types of event fields: what each accepts, and the one form it is given."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, StringConstraints, WithJsonSchema

from tallystick_schemas import limits, times
from tallystick_schemas.canonical import Written
from tallystick_schemas.figures import exact, sketches
from tallystick_schemas.figures.measures import NOT_FINITE, kind_of
from tallystick_schemas.limits import quoted

_CENTURY_SECONDS = 100 * 366 * 24 * 3600
_VALUE_CHARACTERS = 4_096
# Texts that are in their one form already.
_PLAIN_COUNT = re.compile(r"[1-9][0-9]{0,40}|0").fullmatch
_PLAIN_NUMBER = re.compile(r"(?:-?[1-9][0-9]{0,40}|0)(?:\.[0-9]{1,40})?").fullmatch
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_COMMON_TIMES = frozenset(
    b"0000-00-00T00:00:00" + fraction + zone for fraction in (b"", b".000", b".000000") for zone in (b"Z", b"+00:00")
)


def _spelled(value: Any) -> str:
    """The text of a number or of a text, as its sender wrote it."""
    if isinstance(value, str):
        return value
    if isinstance(value, Written):
        return value.text
    if isinstance(value, int | Decimal | float) and not isinstance(value, bool):
        return str(value)
    shown = "null" if value is None else quoted(value)
    raise ValueError(f"{shown} is not a number or text")


def _amount(text: str) -> Decimal:
    value = exact.parse(text)
    if value is None or value < 0:
        raise ValueError(f'{quoted(text)} is not an amount of zero or more, such as "0.01"')
    return value


@lru_cache(maxsize=4096)
def _test_of_plain_text(name: str) -> Callable[[str], object]:
    if not 0 < len(name) <= limits.NAME_CHARACTERS:
        raise ValueError(f"a measure's name has 1 to {limits.NAME_CHARACTERS:,} characters")
    kind = kind_of(name)
    return _PLAIN_COUNT if kind.counts or kind.modulus else _PLAIN_NUMBER


def _measure_value(name: str, value: Any) -> str:
    kind = kind_of(name)
    if value is None:
        raise ValueError("null is not a value; a sum over no rows is 0, and an unknown measure is left out")
    text = _spelled(value)
    if not kind.adds and isinstance(value, str):
        if len(text) > _VALUE_CHARACTERS:
            raise ValueError(f"the text is longer than {_VALUE_CHARACTERS} characters, which is the limit")
        return text
    number = exact.parse(text)
    if number is None:
        if text in NOT_FINITE and not kind.counts:
            return text
        raise ValueError(f'{quoted(text)} is not a number; write it like "1234.50", with no separators')
    if (kind.counts or kind.modulus) and (number < 0 or number != number.to_integral_value()):
        raise ValueError(f"{quoted(text)} is not a whole number of zero or more")
    return exact.plain(number)


def as_measures(values: Any) -> dict[str, str]:
    if not isinstance(values, dict):
        raise ValueError('must be an object of names and values, such as {"count": 1000}')
    if len(values) > limits.MEASURES:
        raise ValueError(f"{len(values):,} measures are more than the limit of {limits.MEASURES:,}")
    found = {}
    for name, value in values.items():
        try:
            is_plain = _test_of_plain_text(name)
            if type(value) is int and 0 <= value < 10**20:
                found[name] = str(value)
            else:
                found[name] = value if type(value) is str and is_plain(value) else _measure_value(name, value)
        except ValueError as error:
            raise ValueError(f"{name[:80]}: {error}") from None
    return found


def as_bound(value: Any) -> str:
    text = _spelled(value)
    return text if _PLAIN_NUMBER(text) and text[0] != "-" else exact.plain(_amount(text))


def _allowance(value: Any) -> str:
    text = _spelled(value)
    return as_bound(text[:-1].rstrip()) + "%" if text.endswith("%") else as_bound(text)


def as_tolerance(value: Any) -> dict[str, str] | str:
    if isinstance(value, dict):
        return {name: _allowance(amount) for name, amount in value.items()}
    return _allowance(value)


def _exact(value: Any) -> str:
    number = exact.parse(_spelled(value))
    if number is None:
        raise ValueError(f"{quoted(value)} is not a number")
    return exact.plain(number)


def as_seconds(value: Any) -> Decimal:
    if type(value) is int and 0 <= value <= _CENTURY_SECONDS:
        return Decimal(value)
    if isinstance(value, str):
        raise ValueError(f"{quoted(value)} is text; send a number of seconds")
    seconds = _amount(_spelled(value))
    if seconds > _CENTURY_SECONDS:
        raise ValueError("is more than a hundred years; it is in seconds")
    return seconds


def as_time(value: Any) -> datetime:
    if type(value) is str and value.isascii() and value.encode().translate(_ZEROS) in _COMMON_TIMES:
        try:
            if (moment := datetime.fromisoformat(value)).tzinfo is UTC:
                return moment
        except ValueError:
            pass
    if isinstance(value, datetime):
        value = value.isoformat()
    return times.parse(value if isinstance(value, str) else repr(value))


def partition_text(value: Any) -> Any:
    """An object means its sorted `key=value` pairs, joined by a slash."""
    if not isinstance(value, dict):
        return value
    parts = {key: str(item).lower() if isinstance(item, bool) else _spelled(item) for key, item in value.items()}
    return "/".join(f"{key}={parts[key]}" for key in sorted(parts))


def _key_value(value: Any) -> str | None:
    """A number is one key however it is written, and the same as its plain text."""
    if value is None or isinstance(value, bool):
        return None if value is None else str(value).lower()
    text = _spelled(value)
    if len(text) > limits.NAME_CHARACTERS or "\0" in text:
        raise ValueError(f"a key has at most {limits.NAME_CHARACTERS:,} characters, and no NUL")
    return text if isinstance(value, str) else exact.plain(exact.EXACT.normalize(Decimal(_exact(value))))


def _label(value: Any) -> Any:
    return str(value) if type(value) is int else value


_NUMBER_OR_TEXT = {"type": ["number", "string"]}
# The fold joins names with NUL to make its keys.
_TEXT = StringConstraints(max_length=limits.NAME_CHARACTERS, pattern=r"^[^\x00]*$")
_NOT_EMPTY = StringConstraints(min_length=1)

Name = Annotated[str, _NOT_EMPTY, _TEXT]
Names = Annotated[list[Name], Field(max_length=limits.REFERENCES)]
Columns = Annotated[list[Name], Field(min_length=1, max_length=limits.GROUP_COLUMNS)]
KeyValue = Annotated[
    str | None, PlainValidator(_key_value), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})
]
Version = Annotated[Name, BeforeValidator(_label, json_schema_input_type=Name | int)]
Partition = Annotated[
    str,
    _TEXT,
    BeforeValidator(partition_text, json_schema_input_type=str | dict[str, str | float | bool]),
]
Sequence = Annotated[int, Field(ge=1, lt=limits.LAST_SEQUENCE + 1)]
LastSequence = Annotated[int, Field(ge=0, lt=limits.LAST_SEQUENCE + 1)]
Time = Annotated[datetime, PlainValidator(as_time), WithJsonSchema({"type": "string", "format": "date-time"})]
Seconds = Annotated[Decimal, PlainValidator(as_seconds), WithJsonSchema({"type": "number", "minimum": 0})]
Exact = Annotated[str, PlainValidator(_exact), WithJsonSchema(_NUMBER_OR_TEXT)]
Bound = Annotated[str, PlainValidator(as_bound), WithJsonSchema(_NUMBER_OR_TEXT)]
Allowance = Annotated[str, PlainValidator(_allowance), WithJsonSchema(_NUMBER_OR_TEXT)]
Tolerance = Annotated[
    dict[str, str] | str,
    PlainValidator(as_tolerance),
    WithJsonSchema({"type": ["number", "string", "object"], "additionalProperties": _NUMBER_OR_TEXT}),
]
SketchField = Annotated[
    sketches.Sketch,
    PlainValidator(sketches.from_json),
    PlainSerializer(sketches.to_json),
    WithJsonSchema(
        {
            "type": "object",
            "required": ["format", "of", "key", "mode", "cells"],
            "properties": {
                "format": {"const": sketches.SKETCH_FORMAT},
                "of": {"type": "string", "description": "A fingerprint among the checkpoint's measures."},
                "key": {"type": "array", "items": {"type": "integer", "minimum": 0}, "minItems": 1},
                "mode": {"enum": list(get_args(sketches.Mode))},
                "cells": {"type": "string", "contentEncoding": "base64"},
            },
        }
    ),
]
Measures = Annotated[
    dict[str, str],
    PlainValidator(as_measures),
    WithJsonSchema({"type": "object", "maxProperties": limits.MEASURES, "additionalProperties": _NUMBER_OR_TEXT}),
]
