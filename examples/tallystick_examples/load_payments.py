"""A job that loses rows: a payment with no amount is neither below zero nor zero and above."""

import sys
from pathlib import Path

import duckdb

import tallystick


def main(folder: Path) -> None:
    with tallystick.run("load_payments") as run:
        source = duckdb.read_csv(str(folder / "payments.csv"), dtype={"amount": "decimal(12, 2)"})
        payments = run.track(source, "payments", measures=["count", "sum(amount)"]).checkpoint("extracted")
        payouts = payments.filter("amount < 0").checkpoint("payouts", expect="subset")
        payments.filter("amount >= 0").checkpoint("loaded", plus=[payouts], writes="warehouse.payments")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
