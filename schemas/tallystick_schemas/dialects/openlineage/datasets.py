"""What an event says of one dataset: its other names, its figures, and what those figures are certain to mean."""

import re
from decimal import Decimal
from typing import Any

from tallystick_schemas import canonical, limits
from tallystick_schemas.dialects.openlineage.reading import Document, fitted, name_of, part, parts, text
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.measures import AT_LEAST

_STATISTICS = (("rowCount", "count"), ("size", "bytes"), ("fileCount", "files"))
_QUALITY = (("rowCount", "count"), ("bytes", "bytes"), ("fileCount", "files"))
_COLUMN_COUNTS = (("nullCount", "null_count"), ("distinctCount", "distinct"), ("count", "count"))
_COLUMN_VALUES = ("sum", "min", "max")
_COLUMN_CHARACTERS = 200
_VALUE_CHARACTERS = 1_000
_MOST_ALIASES = 50
# Spark says OVERWRITE for these too, though they replace only some partitions or files, and count only those.
_PARTIAL_COMMAND = re.compile(r"overwrite_partitions|overwrite_by_expression|replace_data|write_delta|merge_into")
_PARTIAL_SQL = re.compile(r"\bpartition\s*\(|\breplace\s+where\b|\bmerge\s+into\b|^\s*(update|delete)\b", re.IGNORECASE)
_SPARK_COMMAND = re.compile(r"\.(?:execute_\w+|adaptive_spark_plan)(?:\.|$)")
_MAKES_A_TABLE = re.compile(r"\.\w*(?:table_as_select|replace_table|_dir_command)\w*(?:\.|$)")


def use_of_input(dataset: Document, name: str, is_rewritten: bool) -> Document:
    """Rows read may be fewer than the table has. Only a quality metric counts the table."""
    facets, own = part(dataset, "facets"), part(dataset, "inputFacets")
    use = _use(name, facets)
    measures = _counts(part(own, "inputStatistics"), _STATISTICS) if own else {}
    if quality := _either(own, facets, "dataQualityMetrics"):
        metrics = _quality(quality)
        measures |= metrics
        # Of a table that the run also writes, it may be the count before or the count after.
        if "count" in metrics and not is_rewritten and not _either(own, facets, "subset"):
            use["whole"] = ["count"]
    if measures:
        use["measures"] = measures
    return use


def use_of_output(dataset: Document, name: str, event: Document) -> Document:
    """Rows written are the table's content only if they overwrote all of it."""
    facets, own = part(dataset, "facets"), part(dataset, "outputFacets")
    use = _use(name, facets)
    measures = _counts(part(own, "outputStatistics"), _STATISTICS) if own else {}
    if quality := _either(own, facets, "dataQualityMetrics"):
        measures = _quality(quality) | measures
    if measures:
        use["measures"] = measures
    if _either(own, facets, "subset"):
        use["whole"] = []
    elif text(part(facets, "lifecycleStateChange"), "lifecycleStateChange") == "OVERWRITE":
        use["whole"] = _overwritten(event)
    return use


def aliases(name: str, facets: Document) -> list[str]:
    others = {name_of(identifier) for identifier in parts(part(facets, "symlinks"), "identifiers")}
    return sorted(other for other in others if other and other != name)[:_MOST_ALIASES]


def assertions(dataset: Document, name: str) -> list[Document]:
    found = []
    for place in ("inputFacets", "outputFacets", "facets"):
        if place in dataset and "dataQualityAssertions" in (facets := part(dataset, place)):
            for given in parts(part(facets, "dataQualityAssertions"), "assertions"):
                if type(given.get("success")) is bool:
                    found.append(assertion(given, text(given, "assertion"), given["success"]) | {"dataset": name})
    return found


def assertion(given: Document, kind: str, ok: bool) -> Document:
    name, column = text(given, "name") or kind or "assertion", text(given, "column")
    found: Document = {"name": fitted(f"{name}({column})" if column else name), "ok": ok}
    if text(given, "severity").lower() in ("warn", "warning", "info"):
        found["severity"] = "warn"
    for key in ("expected", "actual"):
        if (value := given.get(key)) is not None:
            found[key] = (value if type(value) is str else canonical.dumps(value).decode())[:_VALUE_CHARACTERS]
    return found


def _use(name: str, facets: Document) -> Document:
    use: Document = {"dataset": name}
    if "version" in facets and (version := text(part(facets, "version"), "datasetVersion")):
        use["version"] = fitted(version)
    if "symlinks" in facets and (others := aliases(name, facets)):
        use["aliases"] = others
    return use


def _either(own: Document, facets: Document, key: str) -> Document | None:
    """A facet that emitters put with a dataset's own, or with those of its side."""
    return part(own, key) or part(facets, key) if key in own or key in facets else None


def _overwritten(event: Document) -> list[str]:
    """What the count of an OVERWRITE says of the whole dataset."""
    job = part(event, "job")
    name = text(job, "name")
    properties = part(part(part(part(event, "run"), "facets"), "spark_properties"), "properties")
    if (
        text(properties, "spark.sql.sources.partitionOverwriteMode").lower() == "dynamic"
        or _PARTIAL_COMMAND.search(name)
        or _PARTIAL_SQL.search(text(part(part(job, "facets"), "sql"), "query"))
    ):
        return []
    # Dynamic partition mode and `replaceWhere` can be options of one write, which no event shows.
    may_be_partial = (properties or _SPARK_COMMAND.search(name)) and not _MAKES_A_TABLE.search(name)
    return [AT_LEAST] if may_be_partial else ["count"]


def _quality(facet: Document) -> Document:
    measures = _counts(facet, _QUALITY)
    columns = part(facet, "columnMetrics")
    for column in columns:
        metrics = part(columns, column)
        found = _counts(metrics, _COLUMN_COUNTS)
        found |= {key: metrics[key] for key in _COLUMN_VALUES if _number(metrics.get(key)) is not None}
        if len(measures) + len(found) > limits.MEASURES - len(_STATISTICS):
            break
        measures |= {f"{kind}({fitted(column, _COLUMN_CHARACTERS)})": value for kind, value in found.items()}
    return measures


def _counts(facet: Document, names: tuple[tuple[str, str], ...]) -> Document:
    """Some emitters send -1 for a count that they do not know."""
    found = {}
    for theirs, ours in names:
        value = facet.get(theirs)
        if value is None:
            continue
        number = value if type(value) is int else _number(value)
        if number is not None and number >= 0 and number == int(number):
            found[ours] = int(number)
    return found


def _number(value: Any) -> Decimal | None:
    try:
        return exact.parse(value if type(value) is str else repr(value)) if value is not None else None
    except exact.TooManyDigits:
        return None
