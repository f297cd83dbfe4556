"""What the SDK costs a job: `python -m benchmarks.sdk [ROWS]`.

A checkpoint is timed against the engine's own query for the same figures. That query casts to whatever keeps the
engine exact: 128 bits for integers, decimals for floats. The `plain` column is the ratio to the query that people
usually write, which wraps around on overflow and depends on the order of the rows.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import tallystick

REPEATS = 5
WORKLOADS = {
    "count, 2 sums, distinct": ["count", "sum(units)", "sum(amount)", "distinct(customer)"],
    "count, 2 sums": ["count", "sum(units)", "sum(amount)"],
}


class Queries(NamedTuple):
    frame: Any
    exact: Callable[[bool], object]
    plain: Callable[[bool], object]
    """Each is told whether to count distinct customers too."""


def orders(rows: int) -> Any:
    draw = np.random.default_rng(1)
    columns = {"units": draw.integers(0, 100, rows), "amount": draw.integers(-1000, 100_000, rows) / 100}
    return pa.table(columns | {"customer": draw.integers(0, rows // 10, rows), "unmeasured": draw.random(rows)})


def on_pandas(table: Any) -> Queries:
    frame = table.to_pandas()

    def query(add: Callable[[Any], object]) -> Callable[[bool], object]:
        return lambda distinct: (frame["units"].sum(), add(frame["amount"]), distinct and frame["customer"].nunique())

    return Queries(frame, query(lambda column: math.fsum(column.to_numpy().data)), query(lambda column: column.sum()))


def on_polars(table: Any, *, lazy: bool) -> Queries:
    frame = pl.DataFrame(table)

    def query(*sums: pl.Expr) -> Callable[[bool], object]:
        customers = [pl.col("customer").n_unique()]
        return lambda distinct: frame.lazy().select(pl.len(), *sums, *customers * distinct).collect()

    exact = query(pl.col("units").cast(pl.Int128).sum(), pl.col("amount").cast(pl.Decimal(38, 9)).sum())
    return Queries(frame.lazy() if lazy else frame, exact, query(pl.col("units").sum(), pl.col("amount").sum()))


def on_arrow(table: Any) -> Queries:
    def query(units: Any, amount: Any) -> Callable[[bool], object]:
        return lambda distinct: (
            pc.sum(table["units"].cast(units)),
            pc.sum(table["amount"].cast(amount)),
            distinct and pc.count_distinct(table["customer"]),
        )

    return Queries(table, query(pa.decimal128(38, 0), pa.decimal128(38, 9)), query(pa.int64(), pa.float64()))


def on_duckdb(table: Any) -> Queries:
    database = duckdb.connect()
    database.from_arrow(table).create("orders")
    relation = database.table("orders")

    def query(amount: str) -> Callable[[bool], object]:
        sums = f"count(*), sum(units), sum({amount})"
        return lambda distinct: relation.aggregate(sums + ", count(distinct customer)" * distinct).fetchall()

    return Queries(relation, query("amount::decimal(18, 9)"), query("amount"))


def cpu_seconds(*actions: Callable[[], object]) -> list[float]:
    """The least of several tries, taken in turn so that all meet the same noise."""
    best = [math.inf] * len(actions)
    for _ in range(REPEATS):
        for index, action in enumerate(actions):
            began = time.process_time()
            action()
            best[index] = min(best[index], time.process_time() - began)
    return best


def report_checkpoints(run: tallystick.Run, engine: str, queries: Queries) -> None:
    for workload, measures in WORKLOADS.items():
        distinct = "distinct" in workload
        ours, exact, plain = cpu_seconds(
            lambda: run.checkpoint("orders", queries.frame, measures, eager=True, after=[]),  # noqa: B023
            lambda: queries.exact(distinct),  # noqa: B023
            lambda: queries.plain(distinct),  # noqa: B023
        )
        print(f"{engine:12} {workload:24} {ours * 1000:8.0f} {ours / exact:8.2f} {ours / plain:8.2f}")


def import_ms(statement: str, folder: str) -> float:
    code = f"import time; began = time.process_time(); {statement}; print(time.process_time() - began)"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    return 1000 * min(float(subprocess.check_output([sys.executable, "-c", code], env=environment)) for _ in range(6))


def event_ms(run: tallystick.Run) -> tuple[float, float]:
    """The median and the 99th percentile, on the job's own clock."""
    times = []
    for number in range(5_000):
        began = time.perf_counter()
        run.checkpoint(f"step {number}", measures={"count": 1000, "sum(amount)": "1234.50"}, frame="events")
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times), statistics.quantiles(times, n=100)[98]


def main(rows: int) -> None:
    table = orders(rows)
    engines: dict[str, Callable[[Any], Queries]] = {
        "pandas": on_pandas,
        "Polars": lambda table: on_polars(table, lazy=False),
        "Polars lazy": lambda table: on_polars(table, lazy=True),
        "Arrow": on_arrow,
        "DuckDB": on_duckdb,
    }
    with tempfile.TemporaryDirectory() as folder, tallystick.run("benchmark", url=folder) as run:
        print(f"{f'{rows:,} rows':37} {'CPU ms':>8} {'/ exact':>8} {'/ plain':>8}")
        for engine, prepare in engines.items():
            report_checkpoints(run, engine, prepare(table))
        print(f"import tallystick: {import_ms('import tallystick', folder):.0f} ms CPU")
        print(f"with all that a run needs: {import_ms('from tallystick import run', folder):.0f} ms CPU")
        print("a checkpoint of given figures, to a folder: {:.3f} ms median, {:.3f} ms p99".format(*event_ms(run)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
