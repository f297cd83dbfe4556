"""Seeded tables with a column of every type, and what it takes for a copy of one to have its figures."""

import math
import random
import re
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa

from tallystick.engines import reading_of
from tallystick.measuring.catalog import known
from tallystick.measuring.reading import rounding
from tallystick.sources.files.measuring import opened
from tallystick.sources.files.options import CsvOptions, Options
from tallystick_schemas.figures import balance
from tallystick_schemas.figures.measures import Figures
from tests.support.record_cases import fingerprint_of

_WORDS = ["", " ", " a", "b ", "a,b", 'say "so"', '""', 'a,"",b', "two\nlines", "é🙂", "NULL", "~", "a;b", "\\", "t"]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _moment(chance):
    step = chance.choice([1, 10**3, 10**6, 86_400 * 10**6])
    return _EPOCH + timedelta(microseconds=chance.randrange(-2 * 10**15, 4 * 10**15) // step * step)


def _double(chance):
    edges = [math.nan, -0.0, 0.0, 1e15, 1e22, 1.5e-7, -123456789012345.0, 0.1 + 0.2]
    return chance.choice([chance.choice(edges), round(chance.uniform(-1e4, 1e4), 2), chance.uniform(-1, 1)])


def _single(chance):
    return struct.unpack("f", struct.pack("f", chance.choice([math.nan, *[round(chance.uniform(-99, 9999), 2)] * 5])))[
        0
    ]


def _decimal(digits, places):
    def make(chance):
        size = 10 ** chance.randint(0, digits)
        return Decimal(f"{chance.randrange(1 - size, size)}e-{places}")

    return pa.decimal128(digits, places), make, "decimal"


COLUMNS = {
    "small": (pa.int16(), lambda chance: chance.randrange(-99, 99), "decimal"),
    "big": (pa.int64(), lambda chance: chance.randrange(-(2**63), 2**63) >> chance.choice([0, 40]), "decimal"),
    "real": (pa.float64(), _double, "float"),
    "endless": (pa.float64(), lambda chance: chance.choice([1.5, -2.0, math.inf, math.nan]), "float"),
    "single": (pa.float32(), _single, "float32"),
    "cents": _decimal(12, 2),
    "money": _decimal(17, 4),
    "wide": _decimal(38, 10),
    "flag": (pa.bool_(), lambda chance: chance.random() < 0.5, "boolean"),
    "words": (pa.string(), lambda chance: chance.choice(_WORDS), "text"),
    "code": (pa.string(), lambda chance: f"{chance.randrange(120):02}", "text"),
    "day": (pa.date32(), lambda chance: date.fromordinal(chance.randrange(600_000, 800_000)), "date"),
    "moment": (pa.timestamp("us"), lambda chance: _moment(chance).replace(tzinfo=None), "timestamp"),
    "zoned": (pa.timestamp("us", "Asia/Tokyo"), _moment, "timestamp"),
    "clock": (pa.time64("us"), lambda chance: chance.choice([time(0), _moment(chance).time()]), "time"),
    "raw": (pa.binary(), lambda chance: chance.randbytes(chance.choice([0, 1, 3])), "bytes"),
    "token": (pa.uuid(), lambda chance: uuid.UUID(int=chance.getrandbits(128), version=4).bytes, "text"),
}
"""Each column's type, how a value is made, and its `--type`."""


def generated(seed):
    chance = random.Random(seed)
    rows = [30, 1, 4, 0][seed % 4]

    def column(dtype, make):
        nulls = chance.choice([0, 0.2, 0.2])
        return pa.array([None if chance.random() < nulls else make(chance) for _ in range(rows)], dtype)

    return pa.table({"id": pa.array(range(rows), pa.int64())} | {n: column(*c[:2]) for n, c in COLUMNS.items()})


def measures_of(table):
    names = ["count", f"fingerprint({','.join(table.column_names)})"]
    for field in table.schema:
        adds = pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_decimal(field.type)
        functions = ["count", "distinct", "min", "max", "fingerprint", *(["sum", "abs_sum"] if adds else [])]
        names += [f"{function}({field.name})" for function in functions]
    return names


def differences(table, reading):
    """The measures on which the ledger would fail a copy of the table, or could not check it."""
    truth = reading_of(table, list(reading.values))
    for name, value in truth.values.items():
        if name.startswith("fingerprint("):
            assert value == fingerprint_of(table, name[12:-1].split(","))
    before, after = (
        Figures(side.values, rounding(side, [], {}, aggregates=False, stored=False)) for side in (truth, reading)
    )
    return {
        check.measure: (check.expected, check.actual)
        for check in balance.judge(balance.Rule(), after, [before])
        if (not check.ok and check.expected != check.actual) or check.measure in reading.skipped()
    }


def assert_file_has_the_figures(table, path, **csv):
    """Where it does not, a note must name the column and an option, and naming its type must settle it."""
    notes, measures, options = [], known(measures_of(table)), Options(CsvOptions(**csv))
    with opened([str(path)], options, notes.append) as files:
        wrong = differences(table, files.measure(measures))
    doubted = {name for name in COLUMNS for measure in wrong if measure.endswith(f"({name})")}
    if not wrong:
        return
    assert path.suffix != ".parquet", wrong
    # All but these have one reading only.
    assert doubted <= {"single", "money", "wide", "code", "words", "raw"}, wrong
    for name in doubted:
        assert any(re.search(rf"\b{name}\b.*--(type|text)", note) for note in notes), (wrong, notes)
    with opened(
        [str(path)], options._replace(types={name: COLUMNS[name][2] for name in doubted}), notes.append
    ) as files:
        assert differences(table, files.measure(measures)) == {}
