"""Makes up a shop's orders and payments, the same every time."""

import csv
import random
import sys
from pathlib import Path


def generate(folder: Path) -> None:
    rng = random.Random(7)
    folder.mkdir(parents=True, exist_ok=True)

    def amount() -> str:
        return f"{rng.randrange(-800, 25_000) / 100:.2f}"

    orders = [(n, rng.choice(["CZ", "DE", "FR", "NA"]), amount()) for n in range(1, 10_001)]
    # Some payments are still pending, and have no amount yet.
    payments = [(n, "" if n % 400 == 0 else amount()) for n in range(1, 5_001)]
    for name, rows in (("orders", [("id", "country", "amount"), *orders]), ("payments", [("id", "amount"), *payments])):
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
