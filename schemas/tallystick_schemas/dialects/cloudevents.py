"""CloudEvents in structured JSON, with one of our events as the data."""

import base64
from typing import Any

from tallystick_schemas import canonical
from tallystick_schemas.limits import Invalid


def has_shape(document: dict[str, Any]) -> bool:
    return "specversion" in document


def translate(document: dict[str, Any], digest: bytes, warnings: list[str]) -> list[dict[str, Any]]:
    """The envelope adds nothing, so an event has the same hash in it and out of it."""
    data = document.get("data")
    if isinstance(data, str):
        data = canonical.loads(data.encode())[0]
    elif data is None and isinstance(encoded := document.get("data_base64"), str):
        try:
            raw = base64.b64decode(encoded, validate=True)
        except ValueError:
            raise Invalid("data_base64: is not base64") from None
        data = canonical.loads(raw)[0]
    if not isinstance(data, dict):
        raise Invalid("data: must hold one Tallystick event, as a JSON object")
    return [data]
