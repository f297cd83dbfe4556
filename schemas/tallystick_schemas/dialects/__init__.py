"""Other formats that become events at the edge. To add one, write its module and list it here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tallystick_schemas import limits
from tallystick_schemas.dialects import atum, cloudevents, openlineage

Document = dict[str, Any]


class Dialect(NamedTuple):
    name: str
    has_shape: Callable[[Document], bool]
    translate: Callable[[Document, bytes, list[str]], list[Document]]
    """From a message and its hash to native events. It adds to the warnings, or raises Invalid."""
    most_bytes: int = limits.EVENT_BYTES
    parts: Callable[[bytes], list[list[bytes]]] | None = None
    """What to store apart from the message, as attachments."""


DIALECTS = (
    Dialect("CloudEvents", cloudevents.has_shape, cloudevents.translate, 2 * limits.EVENT_BYTES),
    Dialect("OpenLineage", openlineage.has_shape, openlineage.translate, limits.MESSAGE_BYTES, openlineage.big_facets),
    Dialect("Atum _INFO", atum.has_shape, atum.translate),
)


def recognise(document: Document) -> Dialect | None:
    """Return None for a native event."""
    if "type" in document and "specversion" not in document:
        return None
    for dialect in DIALECTS:
        if dialect.has_shape(document):
            return dialect
    return None
