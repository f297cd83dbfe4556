"""Columns with known measures. Every engine must give exactly these texts."""

from datetime import UTC, date, datetime
from decimal import Decimal
from zlib import crc32

import pyarrow as pa

MAX, MIN = 2**63 - 1, -(2**63)
NINES = 10**38 - 1
NAN, INF = float("nan"), float("inf")
TEXT, INT, LONG, DOUBLE = pa.string(), pa.int32(), pa.int64(), pa.float64()
MONEY = pa.decimal128(10, 6)


def crc(*texts):
    return sum(crc32(text if isinstance(text, bytes) else text.encode()) for text in texts)


def decimals(*texts):
    return [None if text is None else Decimal(text) for text in texts]


NOTHING = {"sum": 0, "abs_sum": 0, "trunc_sum": 0, "abs_trunc_sum": 0, "crc32": 0, "distinct": 0, "count": 0, "min": ""}

ATUM_GOLDEN = [
    (LONG, [MAX, 1], {"sum": MAX + 1, "abs_sum": MAX + 1}),
    (INT, [1, 2147483647], {"sum": 2147483648, "abs_sum": 2147483648}),
    (LONG, [MAX, MIN], {"sum": -1, "abs_sum": 18446744073709551615, "crc32": 3993968105}),
    (MONEY, decimals("1000.1", "1000.1"), {"sum": "2000.2"}),
    (MONEY, decimals("-1000.0", "1000.1"), {"sum": "0.1", "abs_sum": "2000.1"}),
    (MONEY, decimals("-1000.000001", "1000.9", "999.999999"), {"trunc_sum": 999, "abs_trunc_sum": 2999}),
    (TEXT, ["100", "-50", "-50"], {"sum": 0, "distinct": 2}),
    (TEXT, ["-1000.0", "1000.1", "0"], {"abs_sum": "2000.1"}),
    (TEXT, ["-10000.100000", "10000.1000", "0"], {"sum": 0}),
    *((kind, [None, None], NOTHING) for kind in (TEXT, INT, LONG, DOUBLE, MONEY)),
    (LONG, [1, 2], {"crc32": 2662510020}),
    (TEXT, ["Foxes", "Owls"], {"crc32": 7205431484}),
    (MONEY, decimals("100.12", "200.55"), {"crc32": 4651009593}),
    (TEXT, ["example", "another"], {"crc32": 4497723351}),
    (TEXT, ["same", "same"], {"crc32": 8466326152}),
    (INT, [11, 12], {"sum": 23, "crc32": 4927085124}),
    (INT, [-10, -10], {"sum": -20, "abs_sum": 20, "distinct": 1, "crc32": 1587574654}),
    (INT, [100, 10000, -10000, 999], {"abs_sum": 21099}),
    (TEXT, ["987987", "example", "example", "another example"], {"crc32": 9483370936}),
    (TEXT, ["-100.10", "200.20"], {"abs_sum": "300.3"}),
    (TEXT, ["1.98", "-1.76", "1.54", "1.32"], {"trunc_sum": 2}),
    (TEXT, ["1.98", "-1.76", "1.54", "-1.32"], {"abs_trunc_sum": 4}),
    (DOUBLE, [8.0, 2.9, 9.1, 2.5], {"sum": "22.5"}),
    (TEXT, ["a", "a", None], {"count": 2, "distinct": 1}),
    (TEXT, ["1.5", "abc", "", " 2 ", "1e3", "1,000", "+4", ".5"], {"sum": 1008}),
    (LONG, [-5, 5], {"sum": 0, "abs_sum": 10}),
    (DOUBLE, [123.999, -123.456], {"trunc_sum": 0, "abs_trunc_sum": 246}),
]

WHERE_ATUM_OVERFLOWS = [
    (TEXT, ["99999999999999999999", "1"], {"sum": 10**20}),
    (TEXT, ["100000000000000000000", "1"], {"sum": 10**20 + 1}),
    (pa.decimal128(38, 0), decimals(str(NINES), "1"), {"sum": 10**38, "max": NINES}),
    (INT, [-2147483648], {"abs_sum": 2147483648}),
    (pa.int8(), [-128, None, -128], {"abs_sum": 256, "sum": -256}),
    (LONG, [MAX, 1], {"trunc_sum": MAX + 1}),
    (TEXT, ["1.98"], {"trunc_sum": 1}),
    (DOUBLE, [1e19, 1], {"trunc_sum": 10**19 + 1, "sum": 10**19 + 1}),
]

EDGES = [
    *((kind, [], NOTHING) for kind in (TEXT, LONG, DOUBLE, MONEY)),
    (LONG, [MIN, MIN, None, 3], {"sum": 2 * MIN + 3, "abs_sum": 3 - 2 * MIN, "min": MIN, "max": 3, "count": 3}),
    (pa.decimal128(38, 0), decimals(*[str(-NINES)] * 3, "7"), {"sum": 7 - 3 * NINES, "abs_sum": 7 + 3 * NINES}),
    (
        pa.decimal128(38, 18),
        decimals("9" * 20 + "." + "9" * 18, "9" * 20 + ".5", "-1.000000000000000001", None),
        {
            "sum": "199999999999999999998.499999999999999998",
            "trunc_sum": 2 * 10**20 - 3,
            "abs_trunc_sum": 2 * 10**20 - 1,
        },
    ),
    (pa.decimal128(38, 18), decimals("0", "1.5"), {"crc32": crc("0E-18", "1.500000000000000000"), "max": "1.5"}),
    (pa.decimal128(38, 38), decimals(*["0." + "9" * 38] * 2), {"sum": "1." + "9" * 37 + "8", "trunc_sum": 0}),
    (TEXT, ["0.0000000000000000005", "1." + "1" * 18, "9" * 40], {"sum": "1" + "0" * 40 + "." + "1" * 17 + "2"}),
    (TEXT, ["1_000", "0x10", "NaN", "Infinity", "١٢", "7\n", "-", "5."], {"sum": 12}),
    (DOUBLE, [NAN, 1, None], {"sum": 1, "trunc_sum": 1, "count": 1, "max": 1, "min": 1, "crc32": crc("1.0")}),
    (DOUBLE, [NAN], NOTHING),
    (DOUBLE, [0.0, -0.0, NAN, NAN], {"distinct": 1, "sum": 0, "min": 0}),
    (DOUBLE, [INF, 1], {"sum": "Infinity", "trunc_sum": "Infinity", "max": "Infinity"}),
    (DOUBLE, [INF, -INF], {"sum": "NaN", "abs_sum": "Infinity", "min": "-Infinity"}),
    (DOUBLE, [0.1, 0.2], {"sum": "0.3", "max": "0.2"}),
    (DOUBLE, [1e16, 0.5, -1e16], {"sum": "0.5"}),
    (DOUBLE, [1.5e-20, 2e-20], {"sum": "0.000000000000000000035"}),
    (DOUBLE, [1e7, 0.0001, -2.5, 1234567.0], {"crc32": crc("1.0E7", "1.0E-4", "-2.5", "1234567.0")}),
    (pa.float32(), [0.1, None], {"sum": "0.10000000149012", "crc32": crc("0.1"), "max": "0.10000000149011612"}),
    (TEXT, ["é", "z", "Z", "😀", "", None], {"min": "", "max": "😀", "distinct": 5, "crc32": crc("é", "z", "Z", "😀")}),
    (pa.bool_(), [True, False, None], {"crc32": crc("true", "false"), "min": "false", "distinct": 2}),
    (pa.date32(), [date(2020, 1, 2), None], {"crc32": crc("2020-01-02"), "max": "2020-01-02"}),
    (pa.binary(), [b"\xff\x00", None], {"crc32": crc(b"\xff\x00"), "max": "ff00"}),
    *(
        (
            pa.timestamp("us", zone),
            [datetime(2020, 1, 2, 3, 4, 5, 120000, UTC), datetime(2020, 7, 1, tzinfo=UTC), None],
            {"crc32": crc("2020-01-02 03:04:05.12", "2020-07-01 00:00:00"), "min": "2020-01-02T03:04:05.12"},
        )
        for zone in (None, "Europe/Prague")
    ),
    (pa.list_(LONG), [[1, None, 2], None, [1, None, 2]], {"crc32": 2 * crc("[1, null, 2]"), "distinct": 1, "count": 2}),
    (pa.struct({"n": LONG, "s": TEXT}), [{"n": 1, "s": "x"}, None], {"crc32": crc("{1, x}"), "distinct": 1}),
]

CASES = [*ATUM_GOLDEN, *WHERE_ATUM_OVERFLOWS, *EDGES]


def expected_of(values, column="x"):
    return {f"{function}({column})": str(value) for function, value in values.items()}
