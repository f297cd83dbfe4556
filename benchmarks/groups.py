"""What groups cost a job: `python -m benchmarks.groups [ROWS]`.

A grouped checkpoint of a count and two sums is timed against the engine's own GROUP BY for the same figures.
The amounts are decimals, which every engine adds exactly, or floats, whose plain sums depend on the order of the rows.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import tallystick
from benchmarks.sdk import cpu_seconds, orders

MEASURES = ["count", "sum(units)", "sum(amount)"]
Prepared = tuple[Any, Callable[[str], object]]
"""A frame, and its GROUP BY of a column."""


def payments(rows: int) -> Any:
    draw = np.random.default_rng(2)
    currencies = pa.array(["EUR", "USD", "GBP", "JPY", "CZK", "CHF", "SEK", "PLN"]).take(draw.integers(0, 8, rows))
    days = pa.array(draw.integers(20_000, 20_365, rows), pa.int32()).cast(pa.date32())
    return orders(rows).select(["units", "amount"]).append_column("currency", currencies).append_column("day", days)


def on_pandas(table: Any) -> Prepared:
    frame = table.to_pandas(
        date_as_object=False, types_mapper={(kind := pa.decimal128(12, 2)): pd.ArrowDtype(kind)}.get
    )
    return frame, lambda by: frame.groupby(by, dropna=False).agg({"units": ["size", "sum"], "amount": "sum"})


def on_polars(table: Any, *, lazy: bool) -> Prepared:
    frame = pl.DataFrame(table)
    sums = pl.len(), pl.col("units").sum(), pl.col("amount").sum()
    return frame.lazy() if lazy else frame, lambda by: frame.lazy().group_by(by).agg(sums).collect()


def on_arrow(table: Any) -> Prepared:
    return table, lambda by: table.group_by(by).aggregate([([], "count_all"), ("units", "sum"), ("amount", "sum")])


def on_duckdb(table: Any) -> Prepared:
    database = duckdb.connect()
    database.from_arrow(table).create("payments")
    relation = database.table("payments")
    return relation, lambda by: relation.aggregate(f"{by}, count(*), sum(units), sum(amount)", by).fetchall()


def main(rows: int) -> None:
    floats = payments(rows)
    decimals = floats.set_column(1, "amount", pc.cast(floats["amount"], pa.decimal128(12, 2)))
    engines: dict[str, Callable[[Any], Prepared]] = {
        "pandas": on_pandas,
        "Polars": partial(on_polars, lazy=False),
        "Polars lazy": partial(on_polars, lazy=True),
        "Arrow": on_arrow,
        "DuckDB": on_duckdb,
    }
    with tempfile.TemporaryDirectory() as folder, tallystick.run("benchmark", url=folder) as run:
        print(f"{f'{rows:,} rows':34} {'CPU ms':>8} {'/ GROUP BY':>11}")
        for engine, prepare in engines.items():
            for amounts, table in (("decimals", decimals), ("floats", floats)):
                frame, group_by = prepare(table)
                for by, name in (("currency", "8 currencies"), ("day", "365 days")):
                    checkpoint = partial(run.checkpoint, "payments", frame, MEASURES, by=by, eager=True, after=[])
                    ours, theirs = cpu_seconds(checkpoint, partial(group_by, by))
                    print(f"{engine:12} {amounts:9} {name:12} {ours * 1000:7.0f} {ours / theirs:11.2f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
