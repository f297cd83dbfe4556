"""A job that is killed half way, as the kernel does to one that runs out of memory. It cannot say goodbye."""

import os
import signal
import sys
from pathlib import Path

import duckdb

import tallystick


def main(folder: Path) -> None:
    with tallystick.run("export_orders") as run:
        orders = duckdb.read_parquet(str(folder / "orders.parquet"))
        run.checkpoint("read", orders, measures=["count", "sum(amount)"], reads="warehouse.orders")
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
