"""Reading what emitters really send. Identities and times must be right; a facet that is not is passed over."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from tallystick_schemas import limits
from tallystick_schemas.limits import Invalid, quoted

Document = dict[str, Any]

_NOTHING: Document = {}
# Java leaves out seconds that are zero, and may add the zone's name.
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d[\d:.]*(?:[Zz]|[+-][\d:]+)?)(?:\[[\w/+-]+\])?", re.ASCII)


def part(holder: Document, key: str) -> Document:
    """The object under a key. One that is absent, null, deleted or no object is empty. Do not change it."""
    found = holder.get(key)
    return found if type(found) is dict and found.get("_deleted") is not True else _NOTHING


def parts(holder: Document, key: str) -> list[Document]:
    found = holder.get(key)
    return [item for item in found if type(item) is dict] if type(found) is list else []


def text(holder: Document, key: str) -> str:
    found = holder.get(key)
    return found if type(found) is str else ""


def fitted(name: str, most: int = limits.NAME_CHARACTERS) -> str:
    """A name that the ledger can hold. Two that differ still differ."""
    if len(name) <= most and "\0" not in name:
        return name
    return name[: most - 17].replace("\0", "\ufffd") + "…" + sha256(name.encode()).hexdigest()[:16]


def name_of(thing: Document) -> str | None:
    namespace, name = thing.get("namespace"), thing.get("name")
    if type(namespace) is not str or type(name) is not str or not name:
        return None
    return fitted(f"{namespace.rstrip('/')}/{name.lstrip('/')}" if "://" in namespace else f"{namespace}:{name}")


def required_name(thing: Any, field: str) -> str:
    if type(thing) is not dict:
        raise Invalid(f"{field}: must be an object with a namespace and a name, not {shown(thing)}")
    name = name_of(thing)
    if name is None:
        key = "name" if type(thing.get("namespace")) is str else "namespace"
        raise Invalid(f"{field}.{key}: is required, as text, and it is {shown(thing.get(key))}")
    return name


def event_time(document: Document, warnings: list[str]) -> str:
    given = document.get("eventTime")
    match = _TIME.fullmatch(given) if type(given) is str else None
    try:
        moment = datetime.fromisoformat(match[1].upper() if match else "")
    except ValueError:
        raise Invalid(
            f"eventTime: must be an RFC 3339 date and time, such as 2026-03-01T02:00:00Z, and it is {shown(given)}"
        ) from None
    if moment.tzinfo is None:
        warnings.append(f"eventTime: {quoted(given)} has no offset, so it is read as UTC")
        moment = moment.replace(tzinfo=UTC)
    return moment.isoformat()


def shown(value: Any) -> str:
    return "missing" if value is None else quoted(value)
