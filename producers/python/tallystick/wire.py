"""Users' values as JSON. What the ledger would reject is refused here, where the mistake can still be seen."""

import math
import numbers
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from tallystick_schemas import limits
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.measures import NOT_FINITE, kind_of
from tallystick_schemas.limits import quoted

Event = dict[str, Any]
Label = str | int | date
Partition = Label | Mapping[str, Label | float]
Amount = str | int | float | Decimal
Seconds = float | timedelta

_VALUE_CHARACTERS = 4_096


def name(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{field} must be text, not {type(value).__name__}")
    if not 0 < len(value) <= limits.NAME_CHARACTERS or "\0" in value:
        raise ValueError(f"{field} must have 1 to {limits.NAME_CHARACTERS:,} characters and no NUL: {quoted(value)}")
    return text(value)


def label(field: str, value: object) -> str:
    """A version or a partition, which may be given as a number or a date."""
    if isinstance(value, Mapping):
        pairs = sorted((str(key), label(f"{field}.{key}", item)) for key, item in value.items())
        return name(field, "/".join(f"{key}={item}" for key, item in pairs))
    if isinstance(value, date):
        return value.isoformat()
    return name(field, str(value).lower() if isinstance(value, numbers.Real | Decimal) else value)


def seconds(field: str, value: Seconds) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(number, int | float) or not 0 < number < 100 * 365 * 24 * 3600:
        raise ValueError(f"{field} must be a number of seconds above zero, not {quoted(value)}")
    return number


def allowance(value: Amount) -> str:
    spelled = str(value).strip()
    number = exact.parse(spelled.removesuffix("%").rstrip())
    if number is None or number < 0:
        raise ValueError(f'tolerance must be an amount of zero or more, such as "0.01" or "0.1%", not {quoted(value)}')
    return exact.plain(number) + "%" * spelled.endswith("%")


def figure(measure: str, value: object) -> str:
    """A measure's value that came from elsewhere."""
    kind = kind_of(measure)
    if value is None:
        raise ValueError(f"{measure}: None is not a value. A sum over no rows is 0, and an unknown one is left out.")
    spelled = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(str(value), str(value))
    if not kind.adds:
        if len(spelled) > _VALUE_CHARACTERS:
            raise ValueError(f"{measure}: the value is longer than {_VALUE_CHARACTERS:,} characters")
        return text(value) if isinstance(value, str) else spelled
    if spelled in NOT_FINITE and not kind.counts:
        return spelled
    number = exact.parse(spelled.strip())
    if number is None:
        raise ValueError(f'{measure}: {quoted(value)} is not a number. Write it like "1234.50", with no separators.')
    if (kind.counts or kind.modulus) and (number < 0 or number != number.to_integral_value()):
        raise ValueError(f"{measure}: {quoted(value)} is not a whole number of zero or more.")
    return exact.plain(number.to_integral_value() if kind.counts else number)


def text(value: str) -> str:
    """File names and error messages can hold bytes that are not UTF-8."""
    return str.__str__(value) if value.isascii() else value.encode(errors="backslashreplace").decode()


def as_json(value: Any, depth: int = 3) -> Any:
    """A copy that JSON can hold. Anything that it has no form for becomes text."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return text(value)
    if isinstance(value, int):
        return int(value) if abs(value) < 10**limits.DIGITS else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if depth >= limits.NESTING:
        return "…"
    if isinstance(value, Mapping):
        return {text(str(key)): as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item, depth + 1) for item in value]
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return as_json(value.tolist(), depth + 1)
    return text(str(value))


def given(**fields: Any) -> Event:
    return {key: value for key, value in fields.items() if value is not None}
