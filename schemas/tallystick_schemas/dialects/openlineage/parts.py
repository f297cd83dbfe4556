"""Finding the facets that are worth storing apart, as the bytes that were sent."""

import msgspec
from msgspec import Raw, Struct

from tallystick_schemas.attachments import LEAST_BYTES

Facets = dict[str, Raw] | None


class _Holder(Struct, gc=False, rename="camel"):
    facets: Facets = None
    input_facets: Facets = None
    output_facets: Facets = None


class _Shape(Struct, gc=False):
    run: _Holder | None = None
    job: _Holder | None = None
    dataset: _Holder | None = None
    inputs: list[_Holder] | None = None
    outputs: list[_Holder] | None = None


_decode = msgspec.json.Decoder(_Shape).decode


def big_facets(message: bytes) -> list[list[bytes]]:
    """In sections, each of which is in the order of the message."""
    try:
        shape = _decode(message)
    except msgspec.ValidationError:
        return []
    sections = []
    for holder in (shape.run, shape.job, shape.dataset):
        if holder and holder.facets:
            sections.append(_add_big([], holder.facets))
    for datasets in (shape.inputs, shape.outputs):
        common: list[bytes] = []
        own: list[bytes] = []
        for dataset in datasets or ():
            if dataset.facets:
                _add_big(common, dataset.facets)
            if facets := dataset.input_facets or dataset.output_facets:
                _add_big(own, facets)
        sections += (common, own)
    return sections


def _add_big(section: list[bytes], facets: dict[str, Raw]) -> list[bytes]:
    for facet in facets.values():
        if len(facet) >= LEAST_BYTES:
            section.append(bytes(facet))
    return section
