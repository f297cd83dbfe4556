"""From a location to its source. To add a kind of URL, add its scheme here."""

from importlib import import_module

from tallystick.errors import SourceError
from tallystick.sources.base import Source
from tallystick.sources.files.options import Options
from tallystick.sources.files.source import FileSource
from tallystick.sources.locations import Lake, Location, Url
from tallystick.sources.streams import DeltaSource, IcebergSource
from tallystick.sources.workspace import Workspace

# A class is made from the URL and the workspace. A SQLAlchemy driver's name after a + is of no account for these.
_SCHEMES = {
    ("postgresql", "postgres"): "databases.postgres:PostgresTable",
    ("mysql", "mariadb"): "databases.mysql:MySQLTable",
    ("clickhouse", "clickhouses", "chdb"): "databases.clickhouse:ClickHouseTable",
    ("kafka",): "kafka.source:TopicSource",
    ("duckdb",): "databases.duckdb_file:DuckDBTable",
}
_STORES = ("s3", "s3a", "gs", "abfs", "abfss", "az", "hdfs", "http", "https", "file")


def source_of(location: Location, options: Options, workspace: Workspace) -> Source:
    if isinstance(location, Lake):
        return (DeltaSource if location.kind == "delta" else IcebergSource)(location, workspace)
    if not isinstance(location, Url):
        return FileSource(location, options, workspace)
    if location.scheme in _STORES:
        raise SourceError(f"Files are read by their local paths, so copy or mount {location} first.")
    other = "databases.cursors:" + ("SQLiteTable" if location.scheme == "sqlite" else "AlchemyTable")
    home = next((home for schemes, home in _SCHEMES.items() if location.scheme.partition("+")[0] in schemes), other)
    module, name = home.split(":")
    source: Source = getattr(import_module(f"tallystick.sources.{module}"), name)(location, workspace)
    return source
