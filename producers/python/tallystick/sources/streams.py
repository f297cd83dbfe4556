"""Rows that come as an Arrow stream: Delta and Iceberg tables, read through their logs, and frames in memory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyRelation

from tallystick.errors import SourceError
from tallystick.sources.base import RelationSource
from tallystick.sources.locations import Lake
from tallystick.sources.workspace import Workspace
from tallystick_schemas.extras import require


class StreamSource(RelationSource):
    def _stream(self, columns: Sequence[str]) -> tuple[Any, Sequence[str]]:
        """Rows with at least these columns, and the names of all that they have."""
        raise NotImplementedError

    @contextmanager
    def _relation(self, columns: Sequence[str]) -> Iterator[DuckDBPyRelation]:
        stream, names = self._stream(columns)
        rows = self.workspace.duck.from_arrow(stream.__arrow_c_stream__())
        yield rows.project(", ".join(f"#{names.index(name) + 1}" for name in columns))


class DeltaSource(StreamSource):
    def __init__(self, lake: Lake, workspace: Workspace) -> None:
        super().__init__(str(lake), workspace)
        self._lake = lake

    def release(self) -> None:
        vars(self).pop("_table", None)

    @cached_property
    def _table(self) -> Any:
        deltalake = require("deltalake", extra="databases", purpose="A Delta table")
        return deltalake.DeltaTable(self._lake.path.absolute(), version=self._lake.version)

    def _columns(self) -> list[str]:
        return [field.name for field in self._table.schema().fields]

    def _stream(self, columns: Sequence[str]) -> tuple[Any, Sequence[str]]:
        rows = self._table.scan(columns=list(columns))
        return rows, rows.schema.names


class IcebergSource(StreamSource):
    def __init__(self, lake: Lake, workspace: Workspace) -> None:
        super().__init__(str(lake), workspace)
        self._lake = lake

    def release(self) -> None:
        vars(self).pop("_table", None)

    @cached_property
    def _table(self) -> Any:
        tables = require("pyiceberg.table", extra="databases", purpose="An Iceberg table")
        table = tables.StaticTable.from_metadata(str(self._metadata().absolute()))
        path, home = self._lake.path, table.location()
        if path.is_dir() and Path(re.sub("^file:(//)?", "", home)).resolve() != path.resolve():
            raise SourceError(
                f"The metadata in {path} names the files in {home}, so these files would not be read. "
                "Rewrite its paths, or name its .metadata.json file to read those."
            )
        return table

    def _metadata(self) -> Path:
        path = self._lake.path
        if path.is_file():
            return path
        numbered = {file: re.match(r"v?([0-9]+)", file.name) for file in path.glob("metadata/*.metadata.json")}
        versions = {file: int(number[1]) for file, number in numbered.items() if number}
        newest = [file for file, version in versions.items() if version == max(versions.values())]
        if len(newest) != 1:
            raise SourceError(
                f"Only its catalog can say which metadata of {path} is current. Name that .metadata.json file."
            )
        return newest[0]

    def _columns(self) -> list[str]:
        return list(self._table.scan(snapshot_id=self._lake.version).projection().column_names)

    def _stream(self, columns: Sequence[str]) -> tuple[Any, Sequence[str]]:
        rows = self._table.scan(selected_fields=tuple(columns), snapshot_id=self._lake.version).to_arrow_batch_reader()
        return rows, rows.schema.names


class FrameSource(StreamSource):
    """A pandas or Polars frame, a PyArrow table or a DuckDB relation."""

    def __init__(self, frame: Any, columns: list[str], workspace: Workspace) -> None:
        super().__init__(f"{type(frame).__module__.partition('.')[0].lstrip('_')} frame", workspace)
        self._frame, self._names = frame, columns

    def _columns(self) -> list[str]:
        return self._names

    def _stream(self, columns: Sequence[str]) -> tuple[Any, Sequence[str]]:
        is_lazy = type(self._frame).__name__ == "LazyFrame"
        return (self._frame.collect() if is_lazy else self._frame), self._names
