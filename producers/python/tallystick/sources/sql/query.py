"""One statement that gives a `measure,value` row for each measure. `answers` reads its other rows."""

import json
from collections.abc import Sequence
from functools import reduce

from tallystick.errors import MeasureError
from tallystick.measuring.keys import Key, covering, settled
from tallystick.measuring.names import Measure, path_of
from tallystick.sources.sql.answers import CELL, FLOATS, SKETCH
from tallystick.sources.sql.printed import PrintedDialect
from tallystick.sources.sql.printed_duckdb import PrintedDuckDB
from tallystick.sources.sql.printed_postgres import PrintedPostgres
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.sketches import PRIME, Sketch

DIALECTS: dict[str, PrintedDialect] = {"postgres": PrintedPostgres(), "duckdb": PrintedDuckDB()}

_TERMS = {"sum": "{}", "abs_sum": "abs({})", "trunc_sum": "trunc({})", "abs_trunc_sum": "abs(trunc({}))"}


def table(database: str, name: str) -> str:
    return ".".join(map(DIALECTS[database].quoted, path_of(name)))


def statement(database: str, source: str, measures: Sequence[Measure], key: Key | None = None) -> str:
    """`source` is SQL that can follow FROM."""
    query = _Query(DIALECTS[database], source)
    for measure in measures:
        if measure.columns == ("*",):
            raise MeasureError(f"The columns are not known here, so {measure.name} must name them.")
    for measure in settled(None, covering(measures, key), key):
        query.add(measure)
    return query.text()


class _Query:
    def __init__(self, dialect: PrintedDialect, source: str) -> None:
        self._dialect = dialect
        # Without the fence, PostgreSQL would try every branch's cast on a column that is a constant.
        self._source = f"(SELECT * FROM {source} AS given{dialect.pinning}{dialect.fence}) AS source"
        self._values: dict[str, str] = {"1": "one"}
        self._totals: list[str] = ["count(*) AS counted"]
        self._cells: list[str] = []
        self._rows: list[str] = []

    def add(self, measure: Measure) -> None:
        if measure.sketch is not None:
            self._add_sketch(measure, measure.sketch)
            return
        self._total(measure.name, self._aggregate(measure))
        if measure.function in ("sum", "abs_sum"):
            x = self._value(self._column(measure.columns[0]))
            bits, size = self._dialect.float_bits(x), f"abs({self._dialect.number(x)}::float8)"
            floats = f"FILTER (WHERE {bits} IS NOT NULL)"
            facts = f"concat_ws(' ', max({bits}), count({size}) {floats}, sum({size}) {floats})"
            self._total(FLOATS + measure.name, facts)

    def text(self) -> str:
        values = ",\n    ".join(f"{sql} AS {name}" for sql, name in self._values.items())
        steps = [
            f"tallystick_taken AS (\n  SELECT {values}\n  FROM {self._source}{self._dialect.fence}\n)",
            "tallystick_totals AS (\n  SELECT " + ",\n    ".join(self._totals) + "\n  FROM tallystick_taken\n)",
        ]
        return "WITH " + ",\n".join(steps + self._cells) + "\n" + "\nUNION ALL ".join(self._rows) + ";"

    def _aggregate(self, measure: Measure) -> str:
        dialect, function, columns = self._dialect, measure.function, list(map(self._column, measure.columns))
        if function == "fingerprint":
            digest, row_hash = dialect.hash_steps(list(map(dialect.field, columns)))
            return f"coalesce(sum({row_hash.format(self._value(digest))}), 0) % {PRIME}"
        values = list(map(self._value, columns))
        present = " AND ".join(map(dialect.present, values)) or "true"
        if function == "count":
            return f"count(*) FILTER (WHERE {present})"
        if function == "distinct":
            return f"count(DISTINCT ({', '.join(values)})) FILTER (WHERE {present})"
        if function in ("min", "max"):
            extreme = dialect.extreme(values[0], "min" if function == "min" else "max")
            return f"coalesce({extreme}, '')"
        if function not in _TERMS:
            raise MeasureError(f"The database cannot take {function}. Use fingerprint({measure.columns[0]}) instead.")
        return f"coalesce({dialect.total(values[0], _TERMS[function].format(dialect.number(values[0])))}, '0')"

    def _add_sketch(self, measure: Measure, blank: Sketch) -> None:
        fields = [self._dialect.field(self._column(column)) for column in measure.columns]
        self._cells = [f"tallystick_cells AS (\n  {self._dialect.cells(self._source, fields, blank)}\n)"]
        about = {name: value for name, value in sketches.to_json(blank).items() if name != "cells"}
        lanes = ", ".join(["n", "c", *(f"w{n}" for n in range(1 + sketches.limbs_of(blank.mode)))])
        literal, cells = self._dialect.literal, " FROM tallystick_cells"
        self._row(literal(measure.name), f"coalesce(sum(w0), 0) % {PRIME}", f"{cells} WHERE place < {blank.width}")
        self._row(literal(SKETCH), literal(json.dumps(about | {"width": blank.width})), "")
        self._row(f"{literal(CELL)} || place::text", f"concat_ws(' ', {lanes})", cells)

    def _value(self, sql: str) -> str:
        return self._values.setdefault(sql, f"v{len(self._values)}")

    def _total(self, name: str, aggregate: str) -> None:
        self._row(self._dialect.literal(name), f"m{len(self._totals)}", " FROM tallystick_totals")
        self._totals.append(f"{aggregate} AS m{len(self._totals)}")

    def _row(self, name: str, value: str, rest: str) -> None:
        self._rows.append(f"SELECT {name} AS measure, ({value})::text AS value{rest}")

    def _column(self, reference: str) -> str:
        first, *fields = map(self._dialect.quoted, path_of(reference))
        return reduce("({}).{}".format, fields, f"source.{first}")
