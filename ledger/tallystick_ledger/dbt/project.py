"""A dbt project as the plugin describes it, and the names that the ledger knows its parts by."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from msgspec import Struct
from sqlglot.dialects.dialect import Dialect

from tallystick_schemas.dialects.openlineage.reading import name_of

_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "greenplum": "postgres"}
_NAMESPACES = {
    "bigquery": "bigquery",
    "duckdb": "duckdb://{path}",
    "snowflake": "snowflake://{account}",
    "databricks": "databricks://{host}",
    "sqlserver": "mssql://{server}:{port}",
    "fabric": "fabric-warehouse://{server}",
    "athena": "awsathena://athena.{region_name}.amazonaws.com",
}


class Place(Struct, frozen=True):
    relation: str | None
    database: str | None
    schema: str | None
    table: str


class Node(Struct, frozen=True, eq=False):
    id: str
    kind: str
    name: str
    package: str
    place: Place
    deferred: Place | None
    language: str
    template: str
    parents: list[str]
    config: dict[str, Any]

    @property
    def materialized(self) -> str:
        return str(self.config.get("materialized", self.kind))


class Result(Struct, frozen=True):
    name: str
    status: str
    rows: int | None
    tests: str | None
    """For a data test, the node that it is attached to."""

    @property
    def has_failed(self) -> bool:
        return self.status in ("error", "fail", "partial success")


class Project(Struct, frozen=True, dict=True):
    name: str
    root: str
    target: str
    adapter: str
    address: dict[str, str]
    is_partial: bool
    """dbt was told to build from no rows, or from a sample."""
    nodes: list[Node]
    selected: list[str]
    results: dict[str, Result]

    @property
    def dialect(self) -> str:
        """Standard SQL, for an adapter whose own is not known."""
        name = _DIALECTS.get(self.adapter, self.adapter)
        return name if Dialect.get(name) else ""

    @property
    def job(self) -> str:
        """Each target has jobs of its own, and so alerts of its own."""
        return f"dbt.{self.name}.{self.target}"

    @cached_property
    def by_id(self) -> dict[str, Node]:
        return {node.id: node for node in self.nodes}

    @cached_property
    def labels(self) -> dict[Node, str]:
        """Each model and snapshot by its name, with its package's if another has that name too."""
        models = [node for node in self.nodes if node.kind in ("model", "snapshot")]
        uses = Counter(node.name for node in models)
        return {n: n.name if uses[n.name] == 1 or n.package == self.name else f"{n.package}.{n.name}" for n in models}

    @cached_property
    def models(self) -> list[Node]:
        """Those selected, each after all that it reads."""
        order = TopologicalSorter({node.id: node.parents for node in sorted(self.nodes, key=lambda node: node.id)})
        selected = set(self.selected)
        return [
            node
            for name in order.static_order()
            if name in selected and (node := self.by_id.get(name)) in self.labels and node
        ]

    def parents(self, node: Node) -> list[Node]:
        return [self.by_id[name] for name in node.parents if name in self.by_id]

    def reads(self, node: Node, through: tuple[str, ...] = ("ephemeral",)) -> list[Node]:
        """What a model reads, looking through parents of these materializations."""
        return [other for other in self.upstream(node, through) if other.materialized not in through]

    def upstream(self, node: Node, through: tuple[str, ...] | None = None) -> Iterator[Node]:
        seen, waiting = set(), self.parents(node)
        while waiting:
            if (other := waiting.pop(0)) not in seen:
                seen.add(other)
                yield other
                waiting += self.parents(other) if through is None or other.materialized in through else []

    def dataset(self, place: Place) -> str:
        """The name that OpenLineage's dbt integration gives it."""
        name = ".".join(filter(None, [place.database, place.schema, place.table]))
        return name_of({"namespace": self._namespace, "name": name}) or name

    @cached_property
    def _namespace(self) -> str:
        address = dict.fromkeys(("host", "port", "path", "account", "server", "region_name"), "") | self.address
        locator, *where = address["account"].split(".")
        address["account"] = (
            locator if "-" in locator else ".".join([locator, *where, *("us-west-1", "aws")[len(where) :]])
        )
        return _NAMESPACES.get(self.adapter, self.adapter + "://{host}:{port}").format_map(address).removesuffix(":")
