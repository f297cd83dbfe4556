"""ClickHouse through its own driver. Rows come as Parquet, which cannot be read at all if it is cut short."""

import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import msgspec
from duckdb import DuckDBPyRelation

from tallystick.sources.databases.base import Database, Declared, decimal, declared_as
from tallystick.sources.files.parts import path_list
from tallystick.sources.sql.clickhouse import ClickHouse
from tallystick_schemas.extras import require

# A user whose settings are fixed keeps them.
_SETTINGS = {
    "session_timezone": "UTC",
    "result_overflow_mode": "throw",
    "read_overflow_mode": "throw",
    "timeout_overflow_mode": "throw",
    "group_by_overflow_mode": "throw",
    "limit": 0,
    "offset": 0,
    "use_query_cache": 0,
    "skip_unavailable_shards": 0,
    "output_format_json_quote_64bit_integers": 0,
    "final": 1,
    "max_query_size": 64 << 20,
    "max_ast_elements": 5_000_000,
    "max_expanded_ast_elements": 50_000_000,
    "readonly": 2,
}
_NANOSECONDS = "toUnixTimestamp64Nano({0})"
_TYPES = {
    "U?Int(8|16|32|64)": Declared("integer"),
    "U?Int(128|256)": Declared("integer", sent="toString({0})", held="integer"),
    "Bool": Declared("boolean"),
    "B?Float(16|32)": Declared("float", "if(isNaN({0}), NULL, toFloat64({0}))", local="{0}::FLOAT"),
    "Float64": Declared("float", "if(isNaN({0}), NULL, {0})"),
    "Date(32)?": Declared("date", "toDate32({0})"),
    # It would round towards zero, and the definition rounds down.
    r"DateTime64\([789].*": Declared(
        "timestamp", f"(intDiv({_NANOSECONDS}, 1000) - ({_NANOSECONDS} % 1000 < 0))", local="make_timestamp({0})"
    ),
    "DateTime.*": Declared("timestamp", "toUnixTimestamp64Micro(toDateTime64({0}, 6))", local="make_timestamp({0})"),
    "UUID": Declared("text", "toString({0})", local="{0}::UUID"),
    # A cast would drop the zero bytes that pad a FixedString.
    "(Fixed)?String.*": Declared("text", r"if(isValidUTF8({0}), concat({0}, ''), concat('\\x', lower(hex({0}))))"),
    "JSON.*": Declared("text", "toJSONString({0})", held="json"),
    "(Array|Map|Tuple|Nested).*": Declared("nested", "toJSONString({0})", held="nested"),
}
_AS_PRINTED = Declared("text", "toString({0})")


class ClickHouseTable(Database):
    dialect = ClickHouse()
    hashes_quickly = True
    _client: Any = None

    def release(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _describe(self) -> dict[str, Declared]:
        described = self._fetch(f"DESCRIBE TABLE {self._from()}")
        return {name: _declared(type) for name, type, default, *_ in described if default not in ("ALIAS", "EPHEMERAL")}

    def _fetch(self, query: str) -> Sequence[Sequence[Any]]:
        answer = self._connected().raw_query(query, fmt="JSONCompactEachRow", settings=self._settings())
        return msgspec.json.Decoder(list[str | None]).decode_lines(answer)

    @contextmanager
    def _pull(self, query: str, width: int) -> Iterator[DuckDBPyRelation]:
        path = self.workspace.new_path()
        try:
            stream = self._connected().raw_stream(query, fmt="Parquet", settings=self._settings())
            with closing(stream), path.open("wb") as file:
                shutil.copyfileobj(stream, file)
            yield self.workspace.duck.sql(
                f"FROM read_parquet({path_list([path])}, binary_as_string = true, hive_partitioning = false)"
            )
        finally:
            path.unlink(missing_ok=True)

    def _settings(self) -> dict[str, Any]:
        known = self._connected().server_settings
        return {name: value for name, value in _SETTINGS.items() if name in known and not known[name].readonly}

    def _connected(self) -> Any:
        if self._client is None:
            driver = require("clickhouse_connect", extra="databases", purpose="ClickHouse")
            logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())
            parts, given = self.url.parts, self.url.options
            options: dict[str, Any] = {}
            if self.url.scheme != "chdb":
                options = {
                    "username": None if parts.username or "user" in given else os.environ.get("CLICKHOUSE_USER"),
                    "password": "" if parts.password else os.environ.get("CLICKHOUSE_PASSWORD", ""),
                    "secure": given.get("secure", self.url.scheme == "clickhouses"),
                }
            self._client = driver.get_client(dsn=self.url.address, **options)
        return self._client


def _declared(type: str) -> Declared:
    while wrapped := re.fullmatch(r"(?s)(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", type):
        type = wrapped[1]
    if type.startswith("Decimal"):
        return decimal(type, "{0}", "toString({0})")
    return declared_as(type, _TYPES, _AS_PRINTED)
