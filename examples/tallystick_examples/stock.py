"""Three jobs in a row. Only the first can lose rows, and the two after it balance whatever they are given."""

import sys
from pathlib import Path

import duckdb

import tallystick

MEASURES = ["count", "sum(units)"]
COUNTS = "select range as item, if(range % 50 = 0, null, 'A' || range % 4) as aisle, range % 9 as units from range(600)"


def main(folder: Path, *, is_mended: bool) -> None:
    counted, shelved = str(folder / "counted.parquet"), str(folder / "shelved.parquet")
    with tallystick.run("load_stock") as run:
        stock = run.track(duckdb.sql(COUNTS), "stock", measures=MEASURES).checkpoint("extracted")
        stock = stock.filter("aisle is distinct from 'test'" if is_mended else "aisle != 'test'")
        stock.write_parquet(counted)
        stock.checkpoint("loaded", writes="stock.counted")
    with tallystick.run("shelve_stock") as run:
        stock = run.track(duckdb.read_parquet(counted), "stock", measures=MEASURES)
        stock = stock.checkpoint("read", reads="stock.counted").order("aisle")
        stock.write_parquet(shelved)
        stock.checkpoint("sorted", writes="stock.shelved")
    with tallystick.run("stock_report") as run:
        stock = run.track(duckdb.read_parquet(shelved), "stock", measures=MEASURES)
        totals = stock.checkpoint("read", reads="stock.shelved").aggregate("aisle, sum(units) as units")
        totals.checkpoint("by_aisle", keeps=["sum(units)"], writes="reports.stock")


if __name__ == "__main__":
    main(Path(sys.argv[1]), is_mended="mended" in sys.argv[2:])
