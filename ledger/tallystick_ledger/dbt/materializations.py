"""From how dbt keeps a model to what the core should expect of it."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from tallystick_ledger.dbt.laws.law import History
from tallystick_ledger.dbt.project import Node

_HOURS = {"hour": 1, "day": 24}
_MONTHS = {"month": 1, "year": 12}


def mirrors_query(node: Node) -> bool:
    """Any other kind, such as a materialized view, may lag behind its query by design."""
    return node.materialized in ("table", "view", "external")


def coerces(node: Node) -> bool:
    """A contract's types, or a file's, may not be the query's."""
    return node.materialized == "external" or bool(node.config.get("contract", {}).get("enforced"))


def hook(node: Node) -> Literal["alters", "deletes"] | None:
    """What its post-hooks do to its own table, such as add a row for the unknown customer, or drop old rows."""
    own = rf"(?:\{{\{{-?\s*this\b|(?:\S+\.)?[\"`]?{re.escape(node.place.table)}\b)"
    text = "\n".join(given["sql"] for given in node.config.get("post-hook", ()))
    if re.search(rf"\bdelete\s+from\s+{own}", text, re.IGNORECASE):
        return "deletes"
    by_macro = r"\{\{-?\s*[\w.]*(?:insert|unknown|default)\w*\([^)]*\bthis\b"
    alters = rf"\b(?:insert\s+into|update|merge\s+into)\s+{own}|{by_macro}"
    return "alters" if re.search(alters, text, re.IGNORECASE) else None


def is_incremental(node: Node) -> bool:
    return node.materialized == "incremental"


def is_microbatch(node: Node) -> bool:
    return is_incremental(node) and node.config.get("incremental_strategy") == "microbatch"


def history(
    node: Node, columns: list[str], pending: str | None, now: datetime, stamped: Sequence[str] = ()
) -> History | None:
    config = node.config
    key = tuple(_listed(config.get("unique_key")))
    if node.kind == "snapshot":
        return History("snapshot", key, current=_current(config))
    if is_microbatch(node):
        grain, begin = config["batch_size"], datetime.fromisoformat(config["begin"]).replace(tzinfo=None)
        settled = _batch_start(now.replace(tzinfo=None), grain, config.get("lookback", 1))
        first = _batch_start(begin, grain, 0)
        bounds = {"grain": grain, "begin": str(first), "settled": str(settled)}
        return History("microbatch", frozen=tuple(stamped), time=config["event_time"], **bounds)
    if not is_incremental(node):
        return None
    if config.get("incremental_strategy") in ("append", "insert_overwrite"):  # These take no notice of a key.
        key = ()
    updated = [name.lower() for name in _listed(config.get("merge_update_columns"))]
    frozen = [name for name in columns if updated and name.lower() not in updated]
    return History("incremental", key, pending, (*frozen, *stamped, *_listed(config.get("merge_exclude_columns"))))


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _current(config: dict[str, Any]) -> str:
    """A key's row is current until it is closed. The row that marks a deletion stands for no source row."""
    renamed = config.get("snapshot_meta_column_names") or {}
    valid_to = renamed.get("dbt_valid_to") or "dbt_valid_to"
    current = f"{valid_to} is null"
    if far_future := config.get("dbt_valid_to_current"):
        current = f"({current} or {valid_to} = {far_future})"
    if config.get("hard_deletes") == "new_record":
        current += f" and coalesce({renamed.get('dbt_is_deleted') or 'dbt_is_deleted'}, 'False') <> 'True'"
    return current


def _batch_start(moment: datetime, grain: str, back: int) -> datetime:
    """The start of the batch that lies `back` batches before this moment's."""
    start = datetime.min  # noqa: DTZ901
    if grain in _MONTHS:
        year, month = divmod(((moment.year * 12 + moment.month - 1) // _MONTHS[grain] - back) * _MONTHS[grain], 12)
        return start.replace(year=year, month=month + 1)
    step = timedelta(hours=_HOURS[grain])
    return start + ((moment - start) // step - back) * step
