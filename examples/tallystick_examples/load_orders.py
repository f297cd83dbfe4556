"""A job that balances: every order is either a refund or loaded."""

import sys
from pathlib import Path

import duckdb

import tallystick


def main(folder: Path) -> None:
    with tallystick.run("load_orders") as run:
        source = duckdb.read_csv(str(folder / "orders.csv"), dtype={"amount": "decimal(12, 2)"})
        orders = run.track(source, "orders", measures=["count", "sum(amount)"])
        orders = orders.checkpoint("extracted", reads="shop.orders")
        refunds = orders.filter("amount < 0").checkpoint("refunds", expect="subset")
        sales = orders.filter("amount >= 0")
        sales.write_parquet(str(folder / "orders.parquet"))
        sales.checkpoint("loaded", plus=[refunds], writes="warehouse.orders")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
