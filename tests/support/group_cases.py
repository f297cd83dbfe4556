"""Rows to group, and the figures of each group as a plain filter gives them."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

import tallystick

MEASURES = [
    *("count", "count(rate)", "distinct(name)", "min(amount)", "max(name)", "crc32(name)"),
    *("sum(id)", "sum(amount)", "abs_sum(amount)", "trunc_sum(amount)", "sum(rate)", "fingerprint(id,name,amount)"),
]
KEYS = {
    "text": (pa.array(["a", "", "é/=", None, "a"]), ["a", "", "é/=", "null"]),
    "integers": (pa.array([1, -2, None, 2**60 + 1]), ["1", "-2", "null", str(2**60 + 1)]),
    "floats": (pa.array([1.0, 0.0, -0.0, 2.5, None, float("nan")]), ["1", "0", "2.5", "null"]),
    "decimals": (pa.array([Decimal("1.50"), Decimal("100.00")]), ["1.5", "100"]),
    "booleans": (pa.array([True, False, None]), ["true", "false", "null"]),
    "dates": (pa.array([date(2026, 1, 2), None]), ["2026-01-02", "null"]),
    "times": (pa.array([datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)]), ["2026-01-02T03:04:05"]),
}


def payments():
    rng = random.Random(7)
    return pa.Table.from_pylist(
        [
            {
                "id": number,
                "day": date(2026, 1, rng.randint(1, 3)),
                "currency": rng.choice(["EUR", "USD", "CZK", None]),
                "name": rng.choice(["Ana", "Bo", "Čeněk", None]),
                "amount": Decimal(rng.randint(-99_999, 99_999)).scaleb(-2),
                "rate": rng.choice([None, rng.randint(0, 9999) / 100]),
            }
            for number in range(200)
        ]
    )


def by_filtering(table, by, measures=MEASURES):
    places = {}
    for place, row in enumerate(table.to_pylist()):
        name = "/".join(f"{column}={row[column] or 'null'}" for column in sorted(by))
        places.setdefault(name, []).append(place)
    return {name: tallystick.measure(table.take(rows), measures) for name, rows in places.items()}
