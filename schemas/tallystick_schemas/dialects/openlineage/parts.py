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
    groups: list[list[dict[str, msgspec.Raw] | None]]
    groups = [[holder.facets] for holder in (shape.run, shape.job, shape.dataset) if holder and holder.facets]
    for datasets in (shape.inputs, shape.outputs):
        if datasets:
            groups.append([dataset.facets for dataset in datasets])
            groups.append([dataset.input_facets or dataset.output_facets for dataset in datasets])
    return [
        [bytes(facet) for facets in group if facets for facet in facets.values() if len(facet) >= LEAST_BYTES]
        for group in groups
    ]
