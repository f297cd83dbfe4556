"""The printed SQL gives the SDK's figures, in DuckDB and in a real PostgreSQL."""

import csv
import io
import json
import subprocess
from fractions import Fraction

import duckdb
import pytest

import tallystick
from tallystick import Key
from tallystick.measuring import catalog
from tallystick.sources.files import figures
from tallystick.sources.sql import answers, query
from tests.support import postgres
from tests.support.record_cases import awkward, fingerprints_of, sketch_of

TABLE = awkward()
TYPES = "bigint, text, float8, float4, price, numeric(3,3), numeric(38,10), bool, date, timestamp, timestamptz, bytea"


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def in_postgres(value):
    return "\\N" if value is None else "\\x" + value.hex() if isinstance(value, bytes) else value


@pytest.fixture(scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.integration)])
def database(request):
    """Its name, and a function from SQL to CSV. It has the table `Odd "one"`."""
    if request.param == "duckdb":
        with duckdb.connect() as db:
            db.execute("set timezone = 'America/New_York'")
            db.from_arrow(TABLE).create("odd")
            db.execute('alter table odd rename to "Odd ""one"""')
            yield "duckdb", lambda sql: as_csv([("measure", "value"), *db.execute(sql).fetchall()])
        return
    with postgres.running() as psql:

        def run(sql, *options):
            done = subprocess.run([*psql, "--csv", *options], input=sql, text=True, capture_output=True, check=False)
            assert done.returncode == 0, done.stderr[:500]
            return done.stdout

        columns = ", ".join(map(" ".join, zip(TABLE.column_names, TYPES.split(", "), strict=True)))
        run(f'create domain price as numeric(12,2); create table "Odd ""one""" ({columns})')
        rows = as_csv(map(in_postgres, row.values()) for row in TABLE.to_pylist())
        run(rows, "-c", 'copy "Odd ""one""" from stdin (format csv, null \'\\N\')')
        yield "postgres", run


@pytest.fixture
def answer(cli, database):
    def answer(*arguments, source=("--table", 'Odd "one"')):
        printed = cli("pushdown", database[0], *source, *arguments)
        assert printed.status == 0, printed.err
        return database[1](printed.out)

    return answer


def reading(text):
    return answers.reading(figures.from_csv(text.encode()))


def test_fingerprints_are_those_of_the_definition(answer):
    expected = fingerprints_of(TABLE)
    assert reading(answer(*expected)).values == expected


@pytest.mark.parametrize(
    "key", [Key("id"), Key("id", mode="int"), Key("name", "id", mode="text", capacity=600)], ids=repr
)
@pytest.mark.parametrize("rows", [0, len(TABLE)])
def test_sketches_are_those_of_the_definition(answer, key, rows):
    options = [f"--key-mode={key.mode}", f"--capacity={key.capacity}", *(f"--key={name}" for name in key.columns)]
    source = ("--query", f'select * from "Odd ""one""" limit {rows} -- all or none')
    found = reading(answer("fingerprint(id,name,x)", *options, source=source))
    assert found.sketch == sketch_of(TABLE[:rows], ["id", "name", "x"], key)


def test_the_other_measures_are_the_sdks(answer):
    sums = [
        f"{function}({c})" for function in ("sum", "abs_sum", "trunc_sum", "abs_trunc_sum") for c in ("cents", "share")
    ]
    counts = ["count", "count(x)", "count(name)", "distinct(x)", "distinct(name,flag)", "sum(id)"]
    numbers = [*sums, *counts, "min(cents)", "max(id)", "max(share)"]
    texts = [f"{which}({c})" for which in ("min", "max") for c in ("name", "day", "at", "zoned", "flag", "raw")]
    found, expected = reading(answer(*numbers, *texts)).values, tallystick.measure(TABLE, [*numbers, *texts])
    assert {m: Fraction(found[m]) for m in numbers} == {m: Fraction(expected[m]) for m in numbers}
    assert {m: found[m] for m in texts} == {m: expected[m] for m in texts}


def test_a_job_writes_and_the_database_is_read(cli, answer, tmp_path):
    """Floats balance though each side adds them in its own way, and a lost row is named."""
    select, measures = (
        "select n as id, n::float8 / 7 as x from generate_series(1, 5000) t(n)",
        ["sum(x)", "fingerprint(id,x)"],
    )
    with tallystick.run("load") as run:
        run.checkpoint("out", duckdb.sql(select), measures=measures, key=Key("id", mode="int"), writes="d")
    for job, where in (("whole", ""), ("short", " where n != 77")):
        text = answer(*measures, "--key=id", "--key-mode=int", source=("--query", select + where))
        (tmp_path / "answer.csv").write_text(text)
        assert cli("checkpoint", job, "--reads", "d", "--from-csv", tmp_path / "answer.csv").status == 0
    assert cli.rows("select job, bool_and(ok), count(*) from checks where ok is not null group by 1 order by 1") == [
        ("short", False, 2),
        ("whole", True, 2),
    ]
    assert cli.rows("select job, key, change from records") == [("short", "77", "missing")]
    (rounding,) = cli.rows("select body -> 'rounding' from events where job = 'whole' and type = 'checkpoint'")[0]
    assert 0 < float(json.loads(rounding)["sum(x)"]) < 1e-6
    (tmp_path / "answer.csv").write_text("".join(text.splitlines(keepends=True)[:-3]))
    cut = cli("checkpoint", "cut", "--from-csv", tmp_path / "answer.csv")
    assert (cut.status, "pass on all of its output" in cut.err) == (2, True)


def test_no_setting_of_the_connection_changes_a_figure(answer, monkeypatch):
    monkeypatch.setenv(
        "PGOPTIONS", "-c extra_float_digits=-3 -c bytea_output=escape -c standard_conforming_strings=off"
    )
    for name, value in {"PGTZ": "Asia/Kolkata", "PGDATESTYLE": "SQL, DMY", "PGCLIENTENCODING": "LATIN1"}.items():
        monkeypatch.setenv(name, value)
    expected = fingerprints_of(TABLE)
    assert reading(answer(*expected)).values == expected


def test_a_name_stays_a_name(answer):
    source = ("--query", """select 2 as "it's; ""a"" {0} :x \\q" """)
    name = """sum(it's; "a" {0} :x \\q)"""
    assert reading(answer(name, name.replace("sum", "fingerprint"), source=source)).values[name] == "2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table=t", "crc32(a)"], "Use fingerprint(a)"),
        (["--table=t", "fingerprint(*)"], "must name them"),
        (["--table=t", "median(a)"], "not a measure"),
        (["count"], "either --table"),
    ],
)
def test_what_cannot_be_printed_is_refused(cli, arguments, message):
    outcome = cli("pushdown", "postgres", *arguments)
    assert (outcome.status, outcome.out, message in outcome.err) == (2, "", True)


def test_an_answer_may_come_from_a_client_that_dresses_it():
    assert reading("VALUE;MEASURE;\n3;count;\n1.5;sum(x);\n").values == {"count": "3", "sum(x)": "1.5"}


@pytest.mark.parametrize("database", query.DIALECTS)
def test_a_measure_that_is_new_to_the_catalog_is_refused_and_not_summed(database, monkeypatch):
    monkeypatch.setitem(catalog.FUNCTIONS, "median", catalog.FUNCTIONS["max"])
    with pytest.raises(tallystick.MeasureError, match="cannot take median"):
        query.statement(database, "orders", catalog.known("median(amount)"))
