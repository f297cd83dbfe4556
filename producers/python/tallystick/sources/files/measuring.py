"""Measures of data files, through DuckDB and the SDK's own definitions."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb

from tallystick.engines.duckdb import DuckDBScan, quoted
from tallystick.errors import MeasureError, SourceError
from tallystick.measuring.keys import Key, covering, settled
from tallystick.measuring.names import Measure, path_of
from tallystick.measuring.reading import Reading, ask
from tallystick.measuring.scan import Column, Later
from tallystick.measuring.totals import NUMBER
from tallystick.sources.files import csv_files, json_files, untyped
from tallystick.sources.files.csv_files import CsvOptions, literal, path_list
from tallystick.sources.files.finding import Format, data_files, format_of

Note = Callable[[str], None]

_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_TOTAL_ROW = r"(?i)\s*(grand |sub-?)?(totals?|sum|summe|gesamt)\s*:?\s*"
_SPACES = r"\s\x{a0}\x{202f}\x{2009}"
_DRESSING = rf"[{_SPACES}'’\p{{Sc}}]"  # noqa: RUF001
_DIGIT = r"[\p{Nd}.,\x{ff0c}\x{ff0e}]"
_DRESSED_NUMBER = rf"(?:{_DRESSING}|[(+\-\x{{2212}}=\x22])*{_DIGIT}(?:{_DIGIT}|{_DRESSING})*(?:{_DRESSING}|[)%\-\x22])*"
_NULL_WORDS = r"(?i)\s*(null|none|nan|n/?a|#n/a|\\n|-)?\s*"


class Options(NamedTuple):
    csv: CsvOptions = CsvOptions()
    decimal: Literal[".", ","] | None = None
    """Given, it also lets numbers have separators of thousands, currency signs and brackets."""
    odd_rows: Literal["keep", "skip"] | None = None
    nulls: Sequence[str] = ()
    as_atum: bool = False
    """Null is a distinct value, and text that is not a plain number is left out without a question."""
    texts: Sequence[str] = ()
    """Columns that a fingerprint takes as text, whatever they look like."""


class FileScan(DuckDBScan):
    """A file can be read twice, so a column that goes to Python is streamed, and never held whole."""

    def __init__(self, relation: duckdb.DuckDBPyRelation, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(relation)
        self._database = database
        self.typed: dict[str, str] = {}
        """The field text of each column that holds something else as text."""

    def field_texts(self, columns: Sequence[Column]) -> list[str]:
        texts = super().field_texts(columns)
        return [self.typed.get(column.data, text) for column, text in zip(columns, texts, strict=True)]

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        def batches() -> Iterator[list[Any]]:
            rows = self._database.cursor().execute(self.relation.project(column.data).sql_query())
            while batch := rows.fetchmany(65_536):
                yield [value for (value,) in batch]

        return batches

    def count_where(self, condition: str) -> Later[int]:
        return self._ask(f"count(*) FILTER ({condition})")


class Files:
    def __init__(self, names: Sequence[str], options: Options, note: Note, scratch: Path) -> None:
        self._options, self._scratch, self._said, self._say = options, scratch, set[str](), note
        self._has_semicolons = False
        self._paths = data_files(names, scratch)
        self._format: Format = format_of(self._paths)
        self._database = duckdb.connect(config=_SETTINGS | {"temp_directory": str(scratch / "spill")})
        self._database.execute("SET enable_progress_bar = false")

    def measure(self, measures: Sequence[Measure], key: Key | None = None) -> Reading:
        measures = covering(measures, key)
        try:
            try:
                return self._measure(self._relation(measures, carefully=False), measures, key)
            except duckdb.InvalidInputException:
                if self._format != "csv":
                    raise
                return self._measure(self._relation(measures, carefully=True), measures, key)
        except duckdb.Error as error:
            raise SourceError(f"The data cannot be read as {self._format}: {str(error).splitlines()[0]}") from None

    def _note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def _relation(self, measures: Sequence[Measure], *, carefully: bool) -> duckdb.DuckDBPyRelation:
        references = list(dict.fromkeys(column for measure in measures for column in measure.columns))
        if self._format == "parquet":
            files = [path for path in self._paths if path.stat().st_size or path.suffix]
            return self._database.sql(f"FROM read_parquet({path_list(files)}, union_by_name = true)")
        if self._format == "json":
            return self._database.sql(json_files.select(self._paths, references, self._scratch))
        wanted = [".".join(path_of(name)) for name in references if name != "*"]
        found = [
            file for path in self._paths if (file := csv_files.inspect(path, wanted, self._options.csv, self._note))
        ]
        if not found:
            self._note("The data is empty, without even a header.")
            columns = ", ".join(f"NULL::VARCHAR AS {quoted(name)}" for name in wanted or ["column1"])
            return self._database.sql(f"SELECT {columns} LIMIT 0")
        self._has_semicolons = any(file.layout.separator == ";" for file in found)
        for index, file in enumerate(found):
            if carefully or not file.is_plain:
                found[index] = csv_files.tidied(file, self._scratch / f"{index}.csv", self._options.csv, self._note)
        return self._database.sql(csv_files.select(found))

    def _measure(self, relation: duckdb.DuckDBPyRelation, measures: Sequence[Measure], key: Key | None) -> Reading:
        odd = _odd_rows(relation.columns) if self._format == "csv" and self._options.odd_rows != "keep" else {}
        if odd and self._options.odd_rows == "skip":
            relation, odd = relation.filter(" AND ".join(f"({test}) IS NOT TRUE" for test in odd.values())), {}
        scan = FileScan(self._as_told(relation, measures), self._database)
        scan.is_untyped = self._format != "parquet"
        measures = settled(scan, measures, key, insists=True)
        if scan.is_untyped:
            self._type_columns(scan, measures)
        results = ask(scan, measures)
        odd_counts = {kind: scan.count_where(test) for kind, test in odd.items()}
        doubtful = {m.name: _dots_may_be_thousands(scan, m) for m in measures if self._doubts_dots(m)}
        scan.run()
        self._question_rows({kind: count() for kind, count in odd_counts.items()})
        for name in (name for name, is_doubtful in doubtful.items() if is_doubtful()):
            self._note(f"{name} reads the dot in a number such as 1.234 as a decimal mark. If not, pass --decimal ,")
        reading = Reading.of(results())
        for measure in measures:
            if skipped := reading.skipped().get(measure.name):
                self._question_text(scan, measure, skipped)
            if self._options.as_atum and measure.function == "distinct":
                reading.values[measure.name] = _distinct_with_null(scan, measure)
        return reading

    def _type_columns(self, scan: FileScan, measures: Sequence[Measure]) -> None:
        hashed = {scan.column(name).data: name for m in measures if m.function == "fingerprint" for name in m.columns}
        if not hashed:
            return
        texts, mark = {scan.column(name).data for name in self._options.texts}, self._options.decimal
        undressed, guesses = _numbers(scan, measures), []
        for sql, name in hashed.items():
            if sql not in texts:
                number = f"({_undressed(sql, mark)})" if mark and sql not in undressed else sql
                scan.typed[sql], kind = untyped.field(scan.relation, sql, number)
                guesses.append(f"{name} as {kind}")
        if guesses:
            self._note(f"The fingerprint reads {', '.join(guesses)}. To change that, see --text, --decimal and --null.")

    def _as_told(self, relation: duckdb.DuckDBPyRelation, measures: Sequence[Measure]) -> duckdb.DuckDBPyRelation:
        scan, nulls, mark = DuckDBScan(relation), self._options.nulls, self._options.decimal
        if not nulls and not mark:
            return relation
        numbers = _numbers(scan, measures)
        columns = []
        for name in relation.columns:
            sql = quoted(name)
            if scan.field(None, name).kind == "text":
                sql = f"(CASE WHEN {sql} NOT IN ({', '.join(map(literal, nulls))}) THEN {sql} END)" if nulls else sql
                sql = _undressed(sql, mark) if mark and quoted(name) in numbers else sql
            columns.append(f"{sql} AS {quoted(name)}")
        return relation.project(", ".join(columns))

    def _doubts_dots(self, measure: Measure) -> bool:
        """Semicolons suggest a country where a dot separates thousands."""
        return self._has_semicolons and not self._options.decimal and measure.function.endswith("sum")

    def _question_rows(self, counts: dict[str, int]) -> None:
        choice = "Pass --odd-rows skip to leave them out, or --odd-rows keep if they are data."
        if counts.get("header"):
            raise SourceError(f"{counts['header']} row(s) repeat the header, as when files are joined. {choice}")
        if 0 < counts.get("total", 0) <= len(self._paths):
            raise SourceError(f"A row starts with a word such as 'Total', and would be counted twice. {choice}")
        if counts.get("empty"):
            self._note(f"{counts['empty']:,} row(s) have only empty fields, and are counted as rows of nulls. {choice}")

    def _question_text(self, scan: FileScan, measure: Measure, skipped: int) -> None:
        """Words among numbers are left out, as Atum does. Numbers in another spelling must not be."""
        sql = scan.column(measure.columns[0]).data
        plain = literal(rf"\s*(?:{NUMBER})?\s*")
        dressed = f"regexp_full_match({sql}, {literal(_DRESSED_NUMBER)})"
        word = f"NOT {dressed} AND NOT regexp_full_match({sql}, {literal(_NULL_WORDS)})"
        is_odd = f"NOT regexp_full_match({sql}, {plain})"
        ((example, number, words, numbers),) = scan.relation.aggregate(
            f"min({sql}) FILTER ({is_odd}), min({sql}) FILTER ({is_odd} AND {dressed}), "
            f"count(*) FILTER ({is_odd} AND {word}), count(*) FILTER (NOT {is_odd} AND trim({sql}) <> '')"
        ).fetchall()
        if number is not None and not (words and numbers) and not self._options.as_atum:
            mark = self._options.decimal
            advice = "Mend the value." if mark else "Pass --decimal , or --decimal . to say which is its decimal mark."
            raise SourceError(f"Cannot measure {measure.name}: {number[:40]!r} is not a plain number. {advice}")
        shown = (number or example or "")[:40]
        if words and not numbers and not self._options.as_atum:
            raise SourceError(
                f"Cannot measure {measure.name}: the column holds no numbers, only text such as {shown!r}."
            )
        self._note(f"{measure.name} leaves out {skipped:,} value(s) that are not numbers, such as {shown!r}.")


@contextmanager
def opened(names: Sequence[str], options: Options, note: Note) -> Iterator[Files]:
    with tempfile.TemporaryDirectory(prefix="tallystick-") as scratch:
        try:
            yield Files(names, options, note, Path(scratch))
        except MeasureError as error:
            raise SourceError(re.sub("^the ", "The ", str(error))) from None


def _numbers(scan: DuckDBScan, measures: Sequence[Measure]) -> set[str]:
    numeric = (m for m in measures if m.function.endswith("sum") or m.function in ("min", "max"))
    return {scan.column(measure.columns[0]).data for measure in numeric}


def _odd_rows(columns: Sequence[str]) -> dict[str, str]:
    """Rows that spreadsheets and `cat` add to the data. With one column there is no telling."""
    if len(columns) < 2:
        return {}
    names = [quoted(name) for name in columns]
    return {
        "empty": " AND ".join(f"{name} IS NULL" for name in names),
        "total": f"regexp_full_match({names[0]}, {literal(_TOTAL_ROW)})",
        "header": " AND ".join(
            f"ltrim({name}, chr(65279)) = {literal(text)}" for name, text in zip(names[:8], columns, strict=False)
        ),
    }


def _dots_may_be_thousands(scan: FileScan, measure: Measure) -> Later[bool]:
    sql = scan.column(measure.columns[0]).data
    dotted = scan.count_where(f"contains({sql}, '.')")
    grouped = scan.count_where(rf"regexp_full_match({sql}, '-?[1-9][0-9]{{0,2}}\.[0-9]{{3}}')")
    return lambda: 0 < dotted() == grouped()


def _undressed(sql: str, mark: str) -> str:
    """Only a well-formed number is rewritten, so that the wrong mark is an error and never a wrong total."""
    thousands = re.escape("." if mark == "," else ",")
    bare = f"replace(regexp_replace({sql}, {literal(_DRESSING)}, '', 'g'), chr(8722), '-')"
    signed = rf"regexp_replace({bare}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
    whole = rf"(?:[0-9]{{1,3}}(?:{thousands}[0-9]{{2,3}})*{thousands}[0-9]{{3}}|[0-9]*)"
    well_formed = rf"[+-]?{whole}(?:{re.escape(mark)}[0-9]*)?(?:[eE][+-]?[0-9]+)?"
    plain = f"replace(replace({signed}, {literal(thousands[-1])}, ''), ',', '.')"
    # A dot is a plain number's mark, so where the mark is a comma, a stray dot must stop looking plain.
    kept = f"replace({sql}, '.', '.' || chr(8201))" if mark == "," else sql
    is_number = f"regexp_full_match({signed}, {literal(well_formed)}) AND regexp_matches({sql}, '[0-9]')"
    looks_plain = f"regexp_full_match(trim({sql}), {literal(NUMBER)})"
    return f"CASE WHEN {is_number} THEN {plain} WHEN {looks_plain} THEN {kept} ELSE {sql} END"


def _distinct_with_null(scan: FileScan, measure: Measure) -> str:
    columns = "*" if measure.columns == ("*",) else ", ".join(scan.column(name).data for name in measure.columns)
    ((count,),) = scan.relation.project(columns).distinct().aggregate("count(*)").fetchall()
    return str(count)
