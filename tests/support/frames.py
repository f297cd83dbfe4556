"""One Arrow table as each engine's own frame."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

NULLABLE = {pa.int8(): "Int8", pa.int32(): "Int32", pa.int64(): "Int64", pa.uint64(): "UInt64", pa.bool_(): "boolean"}


def numpy_pandas(table):
    """Integers with nulls take a masked type, because floats would change their values."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type in NULLABLE and column.null_count:
            columns[name] = pd.Series(column.to_pylist(), dtype=NULLABLE[column.type])
        elif pa.types.is_string(column.type) or pa.types.is_nested(column.type):
            columns[name] = pd.Series(column.to_pylist(), dtype=object)
        else:
            columns[name] = column.to_pandas()
    return pd.DataFrame(columns)


ENGINES = {
    "pandas": numpy_pandas,
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars-lazy": lambda table: pl.from_arrow(table).lazy(),
    "arrow": lambda table: table,
    "duckdb": duckdb.from_arrow,
}
