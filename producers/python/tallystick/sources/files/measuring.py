"""Measures of data files, through DuckDB and the SDK's own definitions."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import duckdb

from tallystick.engines.duckdb import DuckDBScan
from tallystick.engines.hashing import SETTINGS
from tallystick.errors import MeasureError, SourceError
from tallystick.measuring.catalog import Sum, known
from tallystick.measuring.groups import in_groups
from tallystick.measuring.keys import Key, covering, settled
from tallystick.measuring.names import Measure, path_of
from tallystick.measuring.reading import Reading, Results, ask
from tallystick.measuring.row_sql import literal
from tallystick.sources.files import amounts, column_types, csv_files, json_files, odd_rows, parquet_files, trailers
from tallystick.sources.files.finding import Format, data_files, format_of
from tallystick.sources.files.options import Note, Options
from tallystick.sources.files.parts import Part, stacked
from tallystick.sources.files.scan import FileScan
from tallystick_schemas.figures.measures import Figures

T = TypeVar("T")


class Files:
    def __init__(
        self,
        names: Sequence[str],
        options: Options,
        note: Note,
        scratch: Path,
        database: duckdb.DuckDBPyConnection | None = None,
    ) -> None:
        self._scratch, self._said, self._say = scratch, set[str](), note
        self._paths = data_files(names, scratch)
        self.format: Format = format_of(self._paths)
        if options.has_trailer and self.format != "csv":
            raise SourceError(f"Only CSV has a trailer, and the data is {self.format}.")
        # Spark, which Atum measures with, reads "" as null.
        reads_as_spark = options.as_atum and self.format == "csv"
        self._options = options._replace(nulls=[*options.nulls, ""]) if reads_as_spark else options
        self._csv: list[csv_files.CsvFile] = []
        self._copies: dict[Path, csv_files.Copy] = {}
        self.documents: set[str] | None = None
        """Once the `rows` have been read, the columns of JSON lines that hold objects or arrays."""
        self._database = database or duckdb.connect(config=SETTINGS | {"temp_directory": str(scratch / "spill")})
        self._database.execute("SET enable_progress_bar = false")

    def measure(self, measures: Sequence[Measure], key: Key | None = None, by: Sequence[str] = ()) -> Reading:
        measures = in_groups(covering(measures, key), by)
        return self.scanned(measures, lambda scan: self._reading(scan, settled(scan, measures, key, insists=True)))

    def results(self, measures: Sequence[Measure]) -> Results:
        return self.scanned(measures, lambda scan: self._results(scan, measures))

    def rows(self, prepare: Callable[[int], None]) -> duckdb.DuckDBPyRelation | None:
        """Every column, as text unless the files are Parquet. None if they have none. `prepare` is told how many."""
        folders = (part.partition("=")[0] for path in self._paths for part in path.parent.parts if part.count("=") == 1)
        references, self.documents = ["*", *dict.fromkeys(folders)], set()

        def checked(carefully: bool) -> duckdb.DuckDBPyRelation | None:
            scan = FileScan(self._as_told(references, [], carefully=carefully), self._database)
            prepare(len(scan.fields(None)))
            if self.format == "csv":
                scan.count_where("hash(*COLUMNS(*)) > 0")  # DuckDB finds a fault only in a column that it reads.
                self._results(scan, [])
            return scan.relation if self._has_columns else None

        return self._tried(checked)

    def scanned(self, measures: Sequence[Measure], use: Callable[[FileScan], T]) -> T:
        """Give `use` a scan with the columns of these measures, and their types.

        Only reading a CSV file to its end shows that DuckDB can. If it cannot, `use` is called again on a tidy copy.
        """
        return self._tried(lambda carefully: use(self._scan(measures, carefully=carefully)))

    def _tried(self, attempt: Callable[[bool], T]) -> T:
        try:
            try:
                return attempt(False)
            except duckdb.InvalidInputException:
                if all(file.path in self._copies for file in self._csv):
                    raise
                return attempt(True)
        except duckdb.Error as error:
            if self.format == "parquet":
                raise parquet_files.why_unreadable(error) from None
            reason = str(error).splitlines()[0].removeprefix("Invalid Input Error: ")
            raise SourceError(f"The data cannot be read as {self.format}: {reason}") from None

    def with_trailer(
        self, measures: Sequence[Measure], fields: str | None, key: Key | None, by: Sequence[str] = ()
    ) -> tuple[Reading, Figures]:
        """The figures of the rows, and those that the trailers give. `fields` says what a trailer holds."""
        named = trailers.fields_in(fields) if fields else []
        measures = list(dict.fromkeys([*measures, *(field.measure for field in named if field)]))
        self._csv_parts([*_references(covering(measures, key)), *by, *self._options.types], carefully=True)
        if empty := [path for path in self._paths if path not in self._copies]:
            raise SourceError(f"{empty[0]} is empty, so it has no trailer. Fetch it again.")
        found = [trailers.Trailer(path, copy.trailer) for path, copy in self._copies.items()]
        stated = trailers.figures(found, named, measures, self._plain, self._note)
        return self.measure(list(dict.fromkeys([*known(stated.measures), *measures])), key, by), stated

    def _note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def _plain(self, number: str) -> str:
        if not self._options.decimal:
            return number
        sql = amounts.undressed(literal(number), self._options.decimal)
        ((plain,),) = self._database.sql(f"SELECT {sql}").fetchall()
        return str(plain)

    def _as_told(
        self, references: Sequence[str], measures: Sequence[Measure], *, carefully: bool
    ) -> duckdb.DuckDBPyRelation:
        options = self._options
        relation = self._relation([*references, *options.types], carefully=carefully)
        if options.odd_rows == "skip" and (tests := self._odd_rows(relation)):
            relation = relation.filter(" AND ".join(f"({test}) IS NOT TRUE" for test in tests.values()))
        return column_types.as_told(relation, measures, options)

    def _scan(self, measures: Sequence[Measure], *, carefully: bool) -> FileScan:
        options = self._options
        scan = FileScan(self._as_told(_references(measures), measures, carefully=carefully), self._database)
        if self.format != "parquet":
            scan.spells_floats = not options.as_atum
            quotes_all = all(file.layout.quotes_all for file in self._csv)
            empty: column_types.Empty = "text" if self.format == "json" else "null" if quotes_all else "either"
            column_types.settle(scan, measures, options, self._note, empty=empty)
        return scan

    def _relation(self, references: Sequence[str], *, carefully: bool) -> duckdb.DuckDBPyRelation:
        if self.format == "parquet":
            files = [path for path in self._paths if path.stat().st_size or path.suffix]
            parts = parquet_files.parts(self._database, files, references, self._note)
        elif self.format == "json":
            parts = [json_files.part(self._paths, references, self._scratch, self.documents)]
        else:
            parts = self._csv_parts(references, carefully=carefully)
        self._has_columns = any(part.names != json_files.NO_COLUMNS for part in parts)
        if not parts:
            self._note("The data is empty, without even a header.")
            names = _flat(references) or ["column1"]
            parts = [Part(f"SELECT {', '.join(['NULL::VARCHAR'] * len(names))} LIMIT 0", names)]
        return stacked(self._database, parts)

    def _csv_parts(self, references: Sequence[str], *, carefully: bool) -> list[Part]:
        found = (csv_files.inspect(path, _flat(references), self._options, self._note) for path in self._paths)
        self._csv = [file for file in found if file]
        for index, file in enumerate(self._csv):
            copy = self._copies.get(file.path)
            if copy.of != file if copy else carefully or not file.is_plain or self._options.csv.has_backslashes:
                path = self._scratch / f"{index}.csv"
                self._copies[file.path] = csv_files.tidied(file, path, self._options, self._note)
        return csv_files.parts([self._copies[f.path].file if f.path in self._copies else f for f in self._csv])

    def _odd_rows(self, relation: duckdb.DuckDBPyRelation) -> dict[str, str]:
        folders = {key for file in self._csv for key in file.folders}
        return odd_rows.tests(DuckDBScan(relation), folders) if self._csv else {}

    def _reading(self, scan: FileScan, measures: Sequence[Measure]) -> Reading:
        reading = Reading.of(self._results(scan, measures))
        for measure in measures:
            if self._options.as_atum and measure.function == "distinct":
                reading.values[measure.name] = _distinct_with_null(scan, measure)
        return reading

    def _results(self, scan: FileScan, measures: Sequence[Measure]) -> Results:
        options = self._options
        results = ask(scan, measures)
        tests = {} if options.odd_rows else self._odd_rows(scan.relation)
        odd = {kind: scan.count_where(test) for kind, test in tests.items()}
        doubtful = {m.name: amounts.dots_may_be_thousands(scan, m) for m in measures if self._doubts_dots(m)}
        scan.run()
        odd_rows.question({kind: count() for kind, count in odd.items()}, len(self._paths), self._note)
        for name in (name for name, is_doubtful in doubtful.items() if is_doubtful()):
            self._note(f"{name} reads the dot in a number such as 1.234 as a decimal mark. If not, pass --decimal ,")
        found = results()
        for measure in measures:
            if isinstance(result := found[measure.name], Sum) and result.total.skipped:
                amounts.question_left_out(scan, measure, result.total.skipped, options, self._note)
        return found

    def _doubts_dots(self, measure: Measure) -> bool:
        """Semicolons suggest a country where a dot separates thousands."""
        has_semicolons = any(file.layout.separator == ";" for file in self._csv)
        return has_semicolons and not self._options.decimal and measure.function.endswith("sum")


@contextmanager
def opened(names: Sequence[str], options: Options, note: Note) -> Iterator[Files]:
    with tempfile.TemporaryDirectory(prefix="tallystick-") as scratch:
        try:
            yield Files(names, options, note, Path(scratch))
        except MeasureError as error:
            raise SourceError(re.sub("^the ", "The ", str(error))) from None


def _references(measures: Sequence[Measure]) -> list[str]:
    return [column for measure in measures for column in measure.columns]


def _flat(references: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(".".join(path_of(name)) for name in references if name != "*"))


def _distinct_with_null(scan: FileScan, measure: Measure) -> str:
    columns = "*" if measure.columns == ("*",) else ", ".join(scan.column(name).data for name in measure.columns)
    ((count,),) = scan.relation.project(columns).distinct().aggregate("count(*)").fetchall()
    return str(count)
