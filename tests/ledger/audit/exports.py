"""Holding an export against its ledger. Another library than the one that wrote the files reads them."""

import json
from datetime import datetime

import pyarrow.parquet


def _plain(value):
    return value.isoformat(timespec="microseconds") + "Z" if isinstance(value, datetime) else str(value)


def assert_same(folder, query):
    """`query` takes SQL and returns rows."""
    views = [view for (view,) in query("show tables")]
    assert sorted(path.name for path in folder.iterdir() if path.is_dir()) == sorted(views)
    for view in views:
        table = pyarrow.parquet.read_table(folder / view)
        assert table.column_names == [row[0] for row in query(f"describe from {view}")], view
        exported = [json.dumps(list(row.values()), default=_plain) for row in table.to_pylist()]
        assert sorted(exported) == sorted(json.dumps(list(row), default=float) for row in query(f"from {view}")), view
