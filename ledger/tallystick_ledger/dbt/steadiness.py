"""What a model's template says of whether it gives the same rows twice, where its compiled SQL is not at hand."""

import re

from tallystick_ledger.dbt.project import Node, Project

SEEN_THROUGH = ("ephemeral", "view")

_INVOCATION = r"run_started_at|invocation_id|modules\.datetime|flags\.WHICH"
_ASKS = r"run_query|get_single_value|call statement|date_spine"
_CLOCK = rf"(?:{_INVOCATION}|current_(?:date|time)|localtime|\b(?:now|today|getdate|sysdate|random)\s*\()"
_FILTERS_BY_CLOCK = re.compile(rf"\b(?:where|and|or|on|having)\b.{{0,200}}?{_CLOCK}", re.IGNORECASE)
_MAY_WAVER = re.compile(
    rf"{_CLOCK}|\b(?:row_number|limit|distinct\s+on|any_value|first_value|deduplicate)\b", re.IGNORECASE
)
_STAMPED = re.compile(rf"{_CLOCK}.{{0,200}}?\bas\s+[\"`]?(\w++)(?![\"`]?\s*[()])", re.IGNORECASE)


def compiles_alike(node: Node) -> bool:
    """It asks neither the invocation nor, through a query, the warehouse's clock."""
    asks_the_time = re.search(_ASKS, node.template) and re.search(_CLOCK, node.template, re.IGNORECASE)
    return not re.search(_INVOCATION, node.template) and not asks_the_time


def _views(project: Project, node: Node) -> list[Node]:
    return [other for other in project.upstream(node, SEEN_THROUGH) if other.materialized in SEEN_THROUGH]


def reads_a_sliding_view(project: Project, node: Node) -> bool:
    """Such as one of the last seven days, which a table is soon behind with no change to any source."""
    return any(_FILTERS_BY_CLOCK.search(view.template) for view in _views(project, node))


def filters_by_clock(project: Project, node: Node) -> bool:
    return bool(_FILTERS_BY_CLOCK.search(node.template)) or reads_a_sliding_view(project, node)


def reads_a_wavering_view(project: Project, node: Node) -> bool:
    """One that may give other rows from one moment to the next."""
    return any(_MAY_WAVER.search(view.template) or not view.parents for view in _views(project, node))


def stamped_columns(project: Project, node: Node) -> list[str]:
    """The columns that models upstream fill from the clock or the invocation."""
    return sorted({name for other in project.upstream(node) for name in _STAMPED.findall(other.template)})
