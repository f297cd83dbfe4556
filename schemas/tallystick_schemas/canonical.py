"""Reading JSON without losing a digit, and the canonical form that an event's hash is taken of."""

import json
import re
from decimal import Decimal, InvalidOperation
from hashlib import sha256
from typing import Any, NoReturn, Self

import msgspec

from tallystick_schemas.figures.exact import TooManyDigits
from tallystick_schemas.limits import DIGITS, NESTING, Invalid, quoted


class Written(Decimal):
    """A JSON number that remembers how it was spelled."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        try:
            value = super().__new__(cls, text)
        except InvalidOperation:  # An exponent beyond any machine's. Whoever needs the value refuses it.
            value = super().__new__(cls, "Infinity")
        value.text = text
        return value

    def __repr__(self) -> str:
        return self.text


def _spelling(value: object) -> msgspec.Raw:
    if isinstance(value, Written):
        return msgspec.Raw(value.text)
    raise TypeError(f"{type(value).__name__} is not a JSON value")


_decode = msgspec.json.Decoder(float_hook=Written).decode
dumps_sorted = msgspec.json.Encoder(enc_hook=_spelling, order="sorted", decimal_format="number").encode
"""For text that is ASCII, this is the canonical form."""
dumps = msgspec.json.Encoder(enc_hook=_spelling, decimal_format="number").encode

_SKELETON = bytes.maketrans(b"123456789.{", b"0" * 10 + b"[")
_LONG_RUN_OF_DIGITS = b"0" * (DIGITS + 1)
_NEGATIVE_ZERO = re.compile(rb"-0[\s,\]}]")
_ASTRAL = re.compile(rb"[\xf0-\xf4]")
_BRACKETS_AS_ONE_KIND = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_TOO_DEEP = f"the JSON is nested more than {NESTING} levels deep, which is the limit; flatten it"


def loads(data: bytes) -> tuple[Any, bytes]:
    """Return the value that `data` holds, and its canonical form. Refuse it if it breaks a limit."""
    try:
        value = _decode(data)
        if may_break_a_limit(data):
            _check_limits(value, (), 1)
        form = canonical(value)
        # The fast parser drops a repeated key and the sign of -0. Both leave traces in the bytes.
        if len(form) != len(data) and (form.count(b'"') != data.count(b'"') or _NEGATIVE_ZERO.search(data)):
            value = _loads_carefully(data)
            form = canonical(value)
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    except UnicodeError:
        raise Invalid("the text is not UTF-8; save or send it as UTF-8") from None
    except msgspec.ValidationError as error:
        raise Invalid(f"{TooManyDigits()} ({error})") from None
    except msgspec.DecodeError as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise Invalid(f"not valid JSON: {cause}; send one JSON object for each event") from None
    return value, form


def canonical(value: Any) -> bytes:
    """Compact UTF-8 JSON: keys and strings as in RFC 8785, numbers as written."""
    form = dumps_sorted(value)
    if form.isascii() or not _ASTRAL.search(form):
        return form
    return dumps(_in_utf16_order(value))


def event_hash(event: Any) -> bytes:
    return sha256(canonical(event)).digest()


def _in_utf16_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_utf16_order(value[key]) for key in sorted(value, key=lambda k: k.encode("utf-16-be"))}
    if isinstance(value, list):
        return [_in_utf16_order(item) for item in value]
    return value


def may_break_a_limit(data: bytes) -> bool:
    skeleton = data.translate(_SKELETON)
    if skeleton.find(_LONG_RUN_OF_DIGITS) >= 0:
        return True
    # Of objects side by side, only one can be on the deepest path.
    opened = skeleton.count(b"[")
    return opened > NESTING and opened - skeleton.count(b"},[") > NESTING and _is_too_deep(data)


def _is_too_deep(data: bytes) -> bool:
    """Of valid JSON. Peeling the brackets costs a twentieth of a walk through the values."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    marks = unescaped.translate(_BRACKETS_AS_ONE_KIND, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(NESTING):
        brackets = brackets.replace(b"[]", b"")
        if not brackets:
            return False
    return True


def _check_limits(value: Any, path: tuple[object, ...], depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > NESTING:
            raise Invalid(f"{str(path[0])[:80]}: {_TOO_DEEP}")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str):
                _check_limits(item, (*path, key), depth + 1)
    elif isinstance(value, int | Written) and sum(map(str.isdigit, repr(value))) > DIGITS:
        raise Invalid(f"{'.'.join(str(step)[:80] for step in path)}: {TooManyDigits()}")


def _loads_carefully(data: bytes) -> Any:
    return json.loads(
        data,
        parse_float=Written,
        parse_int=lambda text: Written(text) if text == "-0" else int(text),
        object_pairs_hook=_without_repeats,
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            _refuse_repeat(key)
        found[key] = value
    return found


def _refuse_repeat(key: str) -> NoReturn:
    raise Invalid(f"the key {quoted(key)} appears twice in one object; send it once")
