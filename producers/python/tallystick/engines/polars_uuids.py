"""Polars reads a UUID as plain bytes and forgets the type, so it is known only by its bits."""

from functools import cache

import polars as pl

from tallystick.errors import warn

BYTES = "bytes"
"""A column whose name starts so may hold UUIDs."""

_UUID = "^(.{8})(.{4})([13457].{3})([89ab].{3})(.{12})$"


def as_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Every other engine hashes a UUID as text. Bytes are left as they are unless every value is one."""
    for column in rows.select(pl.col(f"^{BYTES}.*$")):
        if column.bin.size().unique().drop_nulls().to_list() == [16]:
            digits = column.bin.encode("hex")
            if digits.str.contains(_UUID).all():
                rows = rows.with_columns(digits.str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}"))
                _say_so()
    return rows


@cache
def _say_so() -> None:
    warn(
        "a Binary column of Polars holds only UUIDs, so its fingerprint is that of UUIDs. If other engines hold it as "
        "bytes, mark it so: .ext.to(pl.Extension('bytes', pl.Binary))."
    )
