"""`measure`, `checkpoint`, `exec` and `atum`."""

import gzip
import json
import os
import shlex
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import tallystick
from tallystick.errors import SourceError
from tallystick_ledger.cli import tallystick as cli
from tallystick_ledger.errors import LedgerError
from tests.support.measure_cases import crc
from tests.support.parts import TALLYSTICK
from tests.support.sdk import checkpoint, inbox, kinds

CLEAN = 'id,name,amount\n1,"Novák, J",1234.50\n2,Bo,-0.25\n3,,\n'
FIGURES = {"count": "3", "sum(amount)": "1234.25", "crc32(name)": str(crc("Novák, J", "Bo"))}


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TALLYSTICK_URL", str(tmp_path / "ledger"))
    return tmp_path / "ledger"


def call(*arguments, stdin=None):
    return CliRunner().invoke(
        cli, list(map(str, arguments)), input=stdin, standalone_mode=False, catch_exceptions=False
    )


def measure(*arguments, measures=FIGURES, stdin=None):
    result = call("measure", *arguments, *(f"-m{name}" for name in measures), "--format", "json", stdin=stdin)
    return {row["measure"]: row["value"] for row in json.loads(result.stdout)}


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def sql(query):
    return json.loads(call("sql", query, "--format", "json").stdout)


JSON = ['{"id":1,"name":"Novák, J","amount":1234.50}', '{"name":"Bo","amount":"-0.25"}', '{"amount":NaN}']
SAME_DATA = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": "id;name;amount\n1;Novák, J;1234.50\n2;Bo;-0.25\n3;;\n",
    "sep line": "sep=|\nid|name|amount\n1|Novák, J|1234.50\n2|Bo|-0.25\n3||\n",
    "titles": "Orders,,\nPrinted on 1 March\n\n" + CLEAN,
    "blank lines": CLEAN.replace("\n", "\n\n") + "  \n\x1a",
    "loose header": CLEAN.replace("id,name,amount", "ID, Name , AMOUNT"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("amount,", "amount"),
    "JSON lines": "\n".join(JSON),
    "JSON lines in UTF-16": "\r\n\r\n".join(JSON).encode("utf-16"),
    "JSON array": "[\n" + ",\n".join(JSON).replace("NaN", "null") + "\n]",
}


@pytest.mark.parametrize("variant", SAME_DATA)
def test_a_file_as_people_save_it_gives_the_clean_files_figures(tmp_path, variant):
    path = saved(tmp_path / "it's [data]", SAME_DATA[variant])
    assert measure(path) == FIGURES
    assert measure(path, measures=[]) == {"count": "3"}


@pytest.mark.parametrize(
    ("content", "says", "options", "total"),
    [
        ("id;amount\n1;1.234,50\n2;3\n", "'1.234,50' is not a plain number", ["--decimal", ","], "1237.5"),
        ('id,amount\n1,"$1,234.50"\n2,(3)\n', "--decimal", ["--decimal", "."], "1231.5"),
        ("id,amount\n1,\uff11\uff12\n2,3\n", "not a plain number", None, None),
        ("id,amount\n1,2\n2,3\nTotal,5\n", "'Total'", ["--odd-rows", "skip"], "5"),
        ("id,amount\n1,2\nid,amount\n2,3\n", "repeat the header", ["--odd-rows", "skip"], "5"),
        ("id,amount\n1,2\n2,3,4\n3,5\n", "line 3: 3 field", None, None),
        ("id,amount\n1,2\n2\n3,5\n", "line 3: 1 field", None, None),
        ('id,amount\n1,2\n"2,3\n4,5\n', "quote is not closed", None, None),
        ("id,amont\n1,2\n", "Did you mean 'amont'", None, None),
        ("amount,amount\n1,2\n", "2 columns named", None, None),
        ("id,amount\n1,none at all\n", "holds no numbers", None, None),
        ('{"amount":1}\n{"amount":\n', "line 2", None, None),
        ('{"amont":1}\n', "no column 'amount'", None, None),
        (b"PK\x03\x04", "Excel workbook", None, None),
        (gzip.compress(CLEAN.encode())[:-9], "cut short", None, None),
    ],
)
def test_an_ambiguous_or_broken_file_is_named_and_never_misread(tmp_path, content, says, options, total):
    path = saved(tmp_path / "data", content)
    with pytest.raises((LedgerError, SourceError), match=says):
        measure(path, measures=["sum(amount)"])
    if options:
        assert measure(path, *options, measures=["sum(amount)"]) == {"sum(amount)": total}


@pytest.mark.parametrize(("value", "mark"), [("12.5", ","), ("12,5", ".")])
def test_the_wrong_decimal_mark_is_an_error(tmp_path, value, mark):
    with pytest.raises((LedgerError, SourceError), match="is not a plain number"):
        measure(saved(tmp_path / "data", f"id;x\n1;{value}\n"), "--decimal", mark, measures=["sum(x)"])


def test_every_digit_is_kept_and_numbers_compare_as_numbers(tmp_path):
    long = "12345678901234567890.123456789"
    expected = {"sum(x)": "12345678901234567899.123456789", "max(x)": long, "min(x)": "9"}
    assert measure("-", measures=expected, stdin=f"id,x\n1,{long}\n2,9\n") == expected
    assert measure("-", measures=expected, stdin=f'{{"x":{long}}}\n{{"x":9}}\n') == expected
    assert measure("-", measures=["sum(a.b)"], stdin='{"a":{"b":2}}\n{"a":null}\n') == {"sum(a.b)": "2"}


def test_folders_and_globs_add_up_their_data_files(tmp_path):
    saved(tmp_path / "csv/day=1/part-0.csv", "id,x\n1,1.5\n")
    saved(tmp_path / "csv/day=2/part-0.csv", "x;id\n2;2\n")
    saved(tmp_path / "csv/day=2/part-1.csv", "")
    for litter in ("_SUCCESS", ".part-0.csv.crc", "_temporary/part-9.csv"):
        saved(tmp_path / "csv" / litter, "id,x\n9,9\n")
    for day, x in ((1, 1.5), (2, 2.0)):
        pq.write_table(pa.table({"x": [x]}), saved(tmp_path / f"parquet/day={day}/0.parquet", ""))
    expected = {"count": "2", "sum(x)": "3.5"}
    for names in (["csv"], ["csv/*/*.csv"], ["csv", "csv/day=1/part-0.csv"], ["parquet"], ["parquet/**/*.parquet"]):
        assert measure(*names, measures=expected) == expected
    assert measure("parquet", measures=["sum(day)"]) == {"sum(day)": "3"}
    saved(tmp_path / "parquet/table/_delta_log/0.json", "{}")
    for name, says in (("parquet", "Delta"), ("nothing*", "no file"), ("*/day=1", "different formats")):
        with pytest.raises((LedgerError, SourceError), match=says):
            measure(name)


@pytest.mark.parametrize(
    ("data", "info", "status", "verdicts"),
    [
        ("wikidata/wikidata.csv", "wikidata/wikidata.csv.info", 1, [False, False, True]),
        ("raw/conformanceRulesData", "raw/conformanceRulesData/_INFO", 0, [True]),
        ("raw/std_test/data.json", "raw/std_test/_INFO", 0, [True]),
        ("odd/unrelated/example_data.csv", "odd/unrelated/_INFO", 1, [False, False]),
        ("persons/persons.csv", "odd/example_input.info", 3, [None]),
    ],
)
def test_atums_samples_against_their_info_files(samples, data, info, status, verdicts):
    result = call("measure", samples / "atum" / data, "--against", samples / "atum" / info, "--format", "json")
    assert (result.return_value, [row["ok"] for row in json.loads(result.stdout)]) == (status, verdicts)


def test_against_counts_null_as_a_value_as_atum_does(tmp_path):
    controls = [
        {"controlName": "d", "controlType": "distinctCount", "controlCol": "a", "controlValue": "2"},
        {
            "controlName": "s",
            "controlType": "aggregatedTotal",
            "controlCol": "b",
            "controlValue": "0.30000000000000004",
        },
    ]
    saved(tmp_path / "_INFO", json.dumps({"checkpoints": [{"name": "Raw", "order": 1, "controls": controls}]}))
    assert call("measure", "-", "--against", "_INFO", stdin="a,b\nx,0.1\nx,0.2\n,0\n").return_value == 0


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (["count=3", "sum(amount)=1234.25"], None),
        (["--file", "data.csv", "-m", "count", "sum(amount)"], None),
        (["--from-csv", "-"], "count,sum(amount)\n3,1234.25\n"),
        (["--from-csv", "-"], "\ufeffCOUNT(*);SUM(amount)\r\n3;1234.25\r\n\r\n"),
        (["--from-csv", "-"], " count | sum(amount)\n-------+------------\n     3 |     1234.25\n(1 row)\n"),
        (["--from-csv", "-"], "measure,value\ncount,3\nsum(amount),1234.25\n"),
    ],
)
def test_checkpoint_alone_is_a_whole_run(tmp_path, ledger, arguments, stdin):
    saved(tmp_path / "data.csv", CLEAN)
    call("checkpoint", "loaded", *arguments, "--writes", "orders", stdin=stdin)
    events = inbox(ledger)
    assert kinds(events) == ["start", "checkpoint", "end"]
    assert (events[1]["measures"], events[1]["writes"]) == ({"count": "3", "sum(amount)": "1234.25"}, "orders")


def test_sqls_null_sum_is_zero_and_its_distinct_count_is_ours(ledger):
    call("checkpoint", "none", "--from-csv", "-", stdin="count,sum(x),count(DISTINCT x)\n0,,0\n")
    assert checkpoint(inbox(ledger), "none")["measures"] == {"count": "0", "sum(x)": "0", "distinct(x)": "0"}


def test_a_dot_that_may_separate_thousands_earns_a_note():
    assert "--decimal" in call("measure", "-", "-msum(x)", stdin="id;x\n1;1.234\n2;5\n").stderr
    assert not call("measure", "-", "-msum(x)", stdin="id;x\n1;1.234\n2;5.5\n").stderr


@pytest.mark.parametrize(
    ("stdin", "says"),
    [
        ("", "is empty"),
        ("count\n", "0 rows"),
        ("count\n1\n2\n", "2 rows"),
        ("count,sum(x)\n1\n", "same fields"),
        ('count,sum(x)\n1,"1,5"\n', "not a number"),
        ("count,count\n1,2\n", "given twice"),
    ],
)
def test_bad_figures_send_nothing(ledger, stdin, says):
    with pytest.raises((LedgerError, SourceError), match=says):
        call("checkpoint", "bad", "--from-csv", "-", stdin=stdin)
    assert inbox(ledger) == []


def shell(script, **options):
    return subprocess.Popen([TALLYSTICK, "exec", "--job", "nightly", "--", "sh", "-c", script], text=True, **options)


def test_exec_passes_streams_and_status_through_and_accounts_for_its_checkpoints():
    inner = shlex.join([sys.executable, "-c", "import tallystick; tallystick.run('inner')"])
    script = f"{TALLYSTICK} checkpoint a count=$(cat); {TALLYSTICK} checkpoint b count=9; {inner}; "
    script += "echo out; echo err >&2; exit 7"
    process = shell(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert (process.communicate("10"), process.returncode) == (("out\n", "err\n"), 7)
    inner, outer = sql("select run, parent, outcome, verdict, complete, error from runs order by job")
    assert list(outer.values())[2:] == ["failed", "unbalanced", True, "exit status 7"]
    assert (inner["parent"], inner["outcome"]) == (outer["run"], "succeeded")


@pytest.mark.parametrize(
    ("script", "status", "outcome"),
    [
        ("echo; exec sleep 60", 143, "aborted"),
        ("trap 'exit 0' TERM; echo; while :; do sleep 0.05; done", 0, "succeeded"),
    ],
)
def test_exec_passes_a_signal_on(ledger, script, status, outcome):
    with shell(script, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert (process.returncode, inbox(ledger)[-1]["outcome"]) == (status, outcome)


def test_a_killed_exec_is_lost_at_the_next_look():
    with shell("echo $$; exec sleep 60", stdout=subprocess.PIPE) as process:
        child = int(process.stdout.readline())
        process.kill()
    runs = sql("select status, outcome from runs")
    os.kill(child, signal.SIGKILL)
    assert runs == [{"status": "sealed", "outcome": "lost"}]


def test_exec_of_a_missing_program_is_a_failed_run(ledger):
    assert subprocess.run([TALLYSTICK, "exec", "--job", "j", "--", "./missing"], capture_output=True).returncode == 127
    assert inbox(ledger)[-1]["outcome"] == "failed"


def test_an_info_file_from_a_run_fits_its_data_and_imports_again(tmp_path):
    table = pa.table({"amt": [1.5, -2.0, 3.25]})
    (tmp_path / "out").mkdir()
    with tallystick.run("load", partition="2026-03-01") as run:
        orders = (
            run.track(table, "orders", ["count", "sum(amt)", "max(amt)"]).with_info(tags=["a"]).checkpoint("Source")
        )
        loaded = orders.rename_columns(["amount"]).checkpoint("Raw", writes="orders")
        orders.slice(0, 1).checkpoint("sample", expect="subset")
        pq.write_table(loaded.untrack(), tmp_path / "out/0.parquet")

    assert "no control for max(amount)" in call("atum", "load", "--out", "out", "--set", "country=CZ").stderr

    document = json.loads((tmp_path / "out/_INFO").read_text())
    assert document["runUniqueId"] == run.id
    metadata = {"country": "CZ", "informationDate": "01-03-2026", "version": 1, "additionalInfo": {"tags": '["a"]'}}
    assert metadata.items() <= document["metadata"].items()
    source, raw = document["checkpoints"]
    assert raw["controls"][1] == source["controls"][1] | {"controlCol": "amount"}
    assert call("measure", "out", "--against", "out/_INFO").return_value == 0
    assert "arning" not in call("emit", "out/_INFO").output
    assert sql("select verdict from runs where parent is not null") == [{"verdict": "balanced"}]


def test_an_imported_info_file_comes_out_as_it_went_in(samples):
    path = samples / "atum/chains/literalConformanceRule/publish/_INFO"
    call("emit", path)
    (run,) = sql("select run from runs")
    written, original = json.loads(call("atum", run["run"]).stdout), json.loads(path.read_text())
    for stage in (*written["checkpoints"], *original["checkpoints"]):
        stage["controls"] = [control["controlValue"] for control in stage["controls"]]
        stage.pop("software", None)
    assert written == original
