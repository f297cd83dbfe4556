"""From a record's bytes to a row: JSON, with or without the envelopes of Kafka Connect and Debezium."""

import json
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

Row = dict[str, Any]

WHOLE_KEY = "\0key"
"""The field that holds a record's key, if that is not an object."""
UNAVAILABLE = "__debezium_unavailable_value"
"""What Debezium sends for a large value that an update left as it was."""

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_REGISTRY_HEADER = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SIGNS = {
    b"\x00": "Avro or Protobuf in the Confluent Schema Registry's framing",
    b"\x03\x00": "a record of the AWS Glue Schema Registry",
    b"\x03\x05": "a record of the AWS Glue Schema Registry",
    b"Obj\x01": "Avro",
    b"\xc3\x01": "Avro",
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\xac\xed": "a serialised Java object",
    b"<": "XML",
}


class Unreadable(ValueError):
    """Its text says what the value is, and holds none of it."""


class Change(NamedTuple):
    """From a Debezium envelope. The row of a deletion may hold only the key."""

    row: Row
    deletes: bool


def read(value: bytes) -> Row | Change:
    found = _parsed(value)
    if type(found) is not dict:
        raise Unreadable("JSON that is not an object")
    if "payload" in found:
        found = _unwrapped(found)
    if "op" not in found or "source" not in found or not ("after" in found or "before" in found):
        return found  # type: ignore[no-any-return]
    row = found.get("before") if found["op"] == "d" else found.get("after")
    if type(row) is not dict:
        raise Unreadable("a Debezium event that holds no row")
    return Change(row, found["op"] == "d")


def key_fields(key: bytes | None) -> Row:
    """What a tombstone says of the row that it deletes."""
    if key is None:
        raise Unreadable("a tombstone with no key")
    try:
        found = _parsed(key)
    except Unreadable:
        found = key.decode(errors="replace")
        if not found.isprintable() or "\ufffd" in found:
            raise Unreadable("a tombstone whose key is neither JSON nor text") from None
    return _unwrapped(found) if type(found) is dict else {WHOLE_KEY: found}


def _parsed(value: bytes) -> Any:
    try:
        return _decode(value)
    except (ValueError, RecursionError):
        text = value[_REGISTRY_HEADER:] if value[:1] == b"\0" and value[_REGISTRY_HEADER:][:1] == b"{" else value
    try:  # This also takes a byte order mark, and the NaN that Python's writer gives.
        found = json.loads(text.decode("utf-8-sig"), parse_float=Decimal, parse_constant=_not_finite)
        msgspec.json.encode(found)  # It refuses half of a surrogate pair.
    except (ValueError, RecursionError):
        raise Unreadable(_encoding_of(value)) from None
    return found


def _not_finite(word: str) -> str | None:
    return None if word == "NaN" else word


def _encoding_of(value: bytes) -> str:
    if named := next((name for sign, name in _SIGNS.items() if value.startswith(sign)), None):
        return named
    text = value.decode(errors="replace")
    if "\ufffd" in text or not "".join(text.split()).isprintable():
        return "binary, such as Avro, Protobuf or MessagePack"
    return "JSON that is cut short or malformed" if text.lstrip().startswith("{") else "text that is not JSON"


def _unwrapped(found: Row) -> Row:
    """Kafka Connect can send each value with its schema, which says how decimals and times are spelled."""
    if found.keys() != {"schema", "payload"} or type(found["payload"]) is not dict:
        return found
    if found["schema"] is not None and type(found["schema"]) is not dict:
        return found
    try:
        row: Row = _typed(found["payload"], found["schema"] or {})
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        raise Unreadable("a Kafka Connect value that does not fit its schema") from None
    return row


def _typed(value: Any, schema: Row) -> Any:
    if value is None:
        return None
    if logical := _LOGICAL.get(schema.get("name", "")):
        return logical(value, schema)
    for field in schema.get("fields", ()):
        if field["field"] in value and ("name" in field or "fields" in field):
            value[field["field"]] = _typed(value[field["field"]], field)
    return value


def _decimal(value: Any, scale: Any) -> Any:
    if type(value) is not str:
        return value
    return Decimal(f"{int.from_bytes(b64decode(value), signed=True)}E{-int(scale)}")


def _after_epoch(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def _date(days: int, schema: Row) -> date:
    return _EPOCH.date() + timedelta(days)


_LOGICAL: dict[str, Callable[[Any, Row], Any]] = {
    "org.apache.kafka.connect.data.Decimal": lambda value, schema: _decimal(value, schema["parameters"]["scale"]),
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Time": lambda value, _: _after_epoch(value * 1000).time(),
    "org.apache.kafka.connect.data.Timestamp": lambda value, _: _after_epoch(value * 1000),
    "io.debezium.data.VariableScaleDecimal": lambda value, _: _decimal(value["value"], value["scale"]),
    "io.debezium.time.Date": _date,
    "io.debezium.time.Time": lambda value, _: _after_epoch(value * 1000).time(),
    "io.debezium.time.MicroTime": lambda value, _: _after_epoch(value).time(),
    "io.debezium.time.Timestamp": lambda value, _: _after_epoch(value * 1000),
    "io.debezium.time.MicroTimestamp": lambda value, _: _after_epoch(value),
    "io.debezium.time.NanoTimestamp": lambda value, _: _after_epoch(value // 1000),
}
