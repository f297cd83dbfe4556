"""A table of awkward values, and what the row-by-row definition makes of it."""

import math
import random
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.row_hashes import hash_of, row_text

_EDGES = [0.0, -0.0, 0.1, -12.34, 0.1 + 0.2, 1e-4, 9.9e-5, -1.5e-7, 1e-15, 9e-16, 1.23456789012345e-15, 2e23, 5e-324]
_LARGE = [2.0**53, 2.0**63, -(2.0**63), 2.0**62, 1e15, 1e14 + 0.5, 99999999999999.9, math.inf, -math.inf, math.nan]


def awkward(rows=300):
    chance = random.Random(9)

    def a_float():
        short = float(f"{chance.uniform(-10, 10):.{chance.randrange(17)}f}e{chance.randrange(-17, 17)}")
        return short if chance.random() < 0.9 else struct.unpack("d", chance.randbytes(8))[0]

    def column(dtype, *values, more=None):
        values = [*values, None]
        return pa.array(values + [more() if more else chance.choice(values) for _ in range(rows - len(values))], dtype)

    moments = ["0001-01-02T00:00:00", "1969-12-31T23:59:59.999999", "2026-03-29T02:30:00.5", "2026-03-01T00:00:00"]
    times = [datetime.fromisoformat(text) for text in moments]
    return pa.table(
        {
            "id": column(pa.int64(), -(2**63), 2**63 - 1, 0, -1, more=lambda: chance.randrange(-(10**12), 10**12)),
            "name": column(pa.string(), "", "~", "a|b", "é🙂", 'it\'s \\ "so"', " 1 ", "12", "x" * 37, "y" * 38),
            "x": column(pa.float64(), *_EDGES, *_LARGE, more=a_float),
            "single": column(pa.float32(), 0.1, 0.5, -3.0),
            "cents": column(pa.decimal128(12, 2), *map(Decimal, ["0", "-0.50", "100.00", "10.10", "-7.05"])),
            "share": column(pa.decimal128(3, 3), *map(Decimal, ["0", "-0.500", "0.001"])),
            "wide": column(pa.decimal128(38, 10), *map(Decimal, ["0", "1e-10", "-" + "9" * 28 + "." + "9" * 10, "20"])),
            "flag": column(pa.bool_(), True, False),
            "day": column(pa.date32(), date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 31)),
            "at": column(pa.timestamp("us"), *times),
            "zoned": column(pa.timestamp("us", "Asia/Tokyo"), *(time.replace(tzinfo=UTC) for time in times[1:])),
            "raw": column(pa.binary(), b"", b"\x00\xff\\a"),
        }
    )


def rows_of(table, columns):
    return list(zip(*(table[column].to_pylist() for column in columns), strict=True))


def fingerprint_of(table, columns):
    return str(sum(hash_of(row_text(row)) for row in rows_of(table, columns)) % sketches.PRIME)


def fingerprints_of(table):
    """Of each column, and of all."""
    groups = [*([column] for column in table.column_names), table.column_names]
    return {f"fingerprint({','.join(group)})": fingerprint_of(table, group) for group in groups}


def sketch_of(table, columns, key):
    blank = sketches.empty(f"fingerprint({','.join(columns)})", map(columns.index, key.columns), key.mode, key.width)
    return sketches.with_rows(blank, rows_of(table, columns))


def sketched(name, ids, run="r", changed=(), measure="fingerprint(id,v)", **fields):
    """A checkpoint of the rows with these ids, whose keys the ledger can show."""
    rows = [(n, n in changed) for n in ids]
    sketch = sketches.with_rows(sketches.empty(measure, [0], "int"), rows)
    figures = {"measures": {"count": len(rows), measure: sketch.fingerprint()}, "sketch": sketches.to_json(sketch)}
    return {"type": "checkpoint", "run": run, "name": name} | figures | fields
