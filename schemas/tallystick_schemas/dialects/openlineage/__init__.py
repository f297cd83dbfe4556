"""OpenLineage. A run event becomes a `report`, and a job or dataset event a declaration."""

from tallystick_schemas.dialects.openlineage.events import has_shape, translate
from tallystick_schemas.dialects.openlineage.parts import big_facets

__all__ = ["big_facets", "has_shape", "translate"]
