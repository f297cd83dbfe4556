"""A reader that disagrees with its writer: its join drops Namibia, whose code was read as "not available"."""

import sys
from pathlib import Path

import duckdb

import tallystick

COUNTRIES = "from (values ('CZ', 'Czechia'), ('DE', 'Germany'), ('FR', 'France'), (null, 'Namibia')) c (country, name)"


def main(folder: Path) -> None:
    with tallystick.run("revenue_report") as run:
        named = duckdb.read_parquet(str(folder / "orders.parquet")).join(duckdb.sql(COUNTRIES), "country")
        orders = run.track(named, "orders", measures=["count", "sum(amount)"])
        orders = orders.checkpoint("read", reads="warehouse.orders")
        revenue = orders.aggregate("name, sum(amount) as amount")
        revenue.checkpoint("by_country", keeps=["sum(amount)"], writes="reports.revenue")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
