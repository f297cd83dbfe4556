"""What a sketch costs over its fingerprint, and how fast two name their differences: `python -m benchmarks.sketches`.

The peer is the query that finds the same rows when both tables are at hand.
"""

import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import click
import duckdb

import tallystick
from tallystick import Key
from tallystick.engines import reading_of
from tallystick_ledger.client.connection import connect
from tallystick_ledger.queries import lookup
from tallystick_ledger.queries.differences.checkpoints import between_checkpoints
from tallystick_schemas.figures import differences

T = TypeVar("T")

MEASURE = "fingerprint(id,customer,amount,rate,day,seen)"
KEYS = {"hash": Key("id"), "int": Key("id", mode="int"), "text": Key("customer", mode="text")}
PLANTED = {"missing": 40, "changed": 25, "duplicated": 15, "extra": 20}
MOST_MILLISECONDS, MOST_RATIO = 50, 1.3

_TABLES = """
    create table before as
    select n as id, printf('customer%06d', hash(n) % 1000000) as customer,
           (hash(n, 1) % 1000000 / 100)::decimal(12, 2) as amount, hash(n, 2) % 1000000 / 7 as rate,
           date '2026-01-01' + (n % 365)::integer as day, make_timestamp(1767225600000000 + n * 1234567) as seen
    from range({rows}) numbers (n);
    create view after as
    select * replace (if(id < 65, amount + 1, amount)::decimal(12, 2) as amount) from before where id >= 40
    union all select before.* from before, range(2) where id >= 65 and id < 80
    union all select * replace (-1 - id as id) from before where id < 20;
"""
_PEER = """
    select count(distinct id) from (
        select * exclude (sign), sum(sign) as net
        from (select *, -1 as sign from before union all select *, 1 from after) group by all having net != 0
    )
"""


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def report_costs(table: duckdb.DuckDBPyRelation, repeats: int) -> None:
    seconds = defaultdict(list)
    for _ in range(repeats):
        for name, key in {"none": None, **KEYS}.items():
            seconds[name].append(timed(partial(reading_of, table, MEASURE, key))[0])
    click.echo(f"fingerprint: {statistics.median(seconds['none']):.1f} CPU s")
    for name in KEYS:
        ratio = statistics.median(ours / alone for ours, alone in zip(seconds[name], seconds["none"], strict=True))
        click.echo(f"sketch with {name} keys: {ratio:.2f} times its fingerprint (goal: at most {MOST_RATIO})")


def report_naming(db: duckdb.DuckDBPyConnection, folder: str) -> None:
    with tallystick.run("benchmark", url=folder, id="r") as run:
        for name in ("before", "after"):
            run.checkpoint(name, db.table(name), measures=MEASURE, key=KEYS["hash"])
    before, after = (checkpoint._reading and checkpoint._reading.sketch for checkpoint in run.checkpoints)
    with connect(folder) as ledger:
        row = lookup.run_named(ledger, "r") or {}
        ways: dict[str, Callable[[], differences.Differences | None]] = {
            "from two sketches": lambda: differences.between([before], [after]),
            "from the ledger": lambda: between_checkpoints(ledger, row, "before", "after"),
        }
        for name, way in ways.items():
            times, results = zip(*(timed(way) for _ in range(21)), strict=True)
            if not results[0] or Counter(record.change for record in results[0].records) != PLANTED:
                sys.exit("The records that were named are not those that were planted, so the figures mean nothing.")
            spent = f"{1000 * statistics.median(times):.1f} CPU ms"
            click.echo(f"naming {len(results[0].records)} records {name}: {spent} (goal: under {MOST_MILLISECONDS})")
    seconds, ((found,),) = timed(lambda: db.execute(_PEER).fetchall())
    click.echo(f"peer, with both tables at hand: {found} records in {seconds:.1f} CPU s")


@click.command()
@click.option("--rows", default=10_000_000, type=click.IntRange(100), show_default=True)
@click.option("--repeats", default=3, type=click.IntRange(1), show_default=True)
def main(rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "temp_directory": f"{scratch}/spill",
            "memory_limit": "2GB",
        }
        with duckdb.connect(config=settings) as db:
            db.execute("set enable_progress_bar = false;" + _TABLES.format(rows=rows))
            click.echo(f"{rows:,} rows of 6 columns in DuckDB")
            report_costs(db.table("before"), repeats)
            report_naming(db, f"{scratch}/ledger")


if __name__ == "__main__":
    main()
