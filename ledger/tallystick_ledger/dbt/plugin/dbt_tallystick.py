"""Runs inside dbt, which imports every module on its path whose name starts with `dbt_`.

It lends Tallystick the adapter, and so the credentials, just before dbt runs its nodes and again once dbt has written
its artifacts. The two speak JSON lines over an inherited socket. It must work in dbt's environment, so it imports
only dbt and the standard library, and nothing that goes wrong here may stop a build.
"""

from __future__ import annotations

import contextvars
import copy
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.flags import get_flags
from dbt.task.runnable import GraphRunnableTask

_ADDRESS = ("host", "port", "path", "account", "server", "region_name")
_CONFIG = (
    *("materialized", "incremental_strategy", "unique_key", "event_time", "batch_size", "lookback", "begin"),
    *("merge_update_columns", "merge_exclude_columns", "snapshot_meta_column_names", "dbt_valid_to_current"),
    *("hard_deletes", "contract", "post-hook"),
)
_FLAGS = ("EMPTY", "SAMPLE")


def _place(node: Any) -> dict[str, Any]:
    table = getattr(node, "alias", None) or node.identifier
    return {"relation": node.relation_name, "database": node.database, "schema": node.schema, "table": table}


def _node(node: Any) -> dict[str, Any]:
    config, deferred = node.config.to_dict(), getattr(node, "defer_relation", None)
    return {
        "id": node.unique_id,
        "kind": node.resource_type.value,
        "name": node.name + (f".v{node.version}" if getattr(node, "version", None) else ""),
        "package": node.package_name,
        "place": _place(node),
        "deferred": deferred and _place(deferred),
        "language": getattr(node, "language", "sql"),
        "template": getattr(node, "raw_code", ""),
        "parents": list(getattr(node, "depends_on_nodes", None) or ()),
        "config": {key: config[key] for key in _CONFIG if config.get(key) is not None},
    }


def _result(result: Any) -> dict[str, Any]:
    return {
        "name": result.node.name,
        "status": result.status.value,
        "rows": result.adapter_response.get("rows_affected"),
        "tests": getattr(result.node, "attached_node", None),
    }


def _project(task: Any) -> dict[str, Any]:
    config, manifest = task.config, task.manifest
    nodes = [node for node in manifest.nodes.values() if node.resource_type.value in ("model", "seed", "snapshot")]
    return {
        "name": config.project_name,
        "root": os.path.abspath(config.project_root),  # noqa: PTH100
        "target": config.target_name,
        "adapter": config.credentials.type,
        "address": {key: str(value) for key in _ADDRESS if (value := getattr(config.credentials, key, None))},
        "is_partial": any(getattr(get_flags(), flag, None) for flag in _FLAGS),
        "nodes": [_node(node) for node in (*nodes, *manifest.sources.values())],
        "selected": [node.unique_id for node in task._flattened_nodes],
        "results": {result.node.unique_id: _result(result) for result in task.node_results},
    }


def _compile(task: Any, unique_id: str, full_refresh: bool | None) -> str:
    """The SQL that was just run, or else the SQL of a full build or of the next increment."""
    node = task.manifest.nodes[unique_id]
    if full_refresh is not None or not node.compiled:
        node = copy.copy(node)
        node.config = copy.copy(node.config)
        node.config.full_refresh, node.batch = full_refresh, None
        node.compiled, node.compiled_code, node.extra_ctes_injected, node.extra_ctes = False, None, False, []
        node = task.compiler.compile_node(node, task.manifest, {}, write=False)
    return str(node.compiled_code)


def _columns(task: Any, unique_id: str, is_deferred: bool) -> dict[str, str]:
    adapter = get_adapter(task.config)
    node = task.manifest.nodes.get(unique_id) or task.manifest.sources[unique_id]
    relation = adapter.Relation.create_from(task.config, node.defer_relation if is_deferred else node)
    columns = adapter.get_columns_in_relation(relation)
    if not columns and node.config.get("materialized") == "materialized_view":  # PostgreSQL lists none for these.
        columns = adapter.get_column_schema_from_query(f"select * from {relation} where false")
    return {column.name: column.dtype for column in columns}


def _query(task: Any, sql: str) -> list[list[str | None]]:
    _, table = get_adapter(task.config).execute(sql, fetch=True)
    return [[None if value is None else str(value) for value in row] for row in table.rows]


_CALLS: dict[str, Any] = {"compile": _compile, "columns": _columns, "query": _query}


def _answer(task: Any, call: str, arguments: list[Any]) -> dict[str, Any]:
    """Each call has its own turn on a connection, so a failed query spoils no other and no lock outlasts it."""
    try:
        with get_adapter(task.config).connection_named("tallystick"):
            return {"value": _CALLS[call](task, *arguments)}
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


def _serve(channel: Any, task: Any, moment: str) -> None:
    def send(message: Any) -> None:
        channel.write(json.dumps(message, default=str).encode() + b"\n")
        channel.flush()

    try:
        project = _project(task)
    except Exception as error:
        send({"moment": moment, "error": repr(error)})
        return
    send({"moment": moment, "project": project})
    with ThreadPoolExecutor(task.config.threads) as pool:
        while request := json.loads(channel.readline() or "null"):
            calls = [(contextvars.copy_context(), request["call"], arguments) for arguments in request["each"]]
            send(list(pool.map(lambda call: call[0].run(_answer, task, *call[1:]), calls)))


def _attach(descriptor: int) -> None:
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    channel = connection.makefile("rwb")
    execute_nodes, run = GraphRunnableTask.execute_nodes, GraphRunnableTask.run

    def before_nodes(task: Any) -> Any:
        if get_flags().WHICH == "compile":  # Models are compiled when asked for, so that one failure stops no other.
            return []
        with suppress(OSError):
            _serve(channel, task, "before")
        return execute_nodes(task)

    def after_run(task: Any) -> Any:
        result = run(task)
        with suppress(OSError):
            _serve(channel, task, "after")
        get_adapter(task.config).cleanup_connections()
        return result

    GraphRunnableTask.execute_nodes, GraphRunnableTask.run = before_nodes, after_run


# A wrapper around dbt may have closed the socket, and a dbt that this one starts has none.
with suppress(KeyError, OSError):
    _attach(int(os.environ.pop("TALLYSTICK_DBT_SOCKET")))
