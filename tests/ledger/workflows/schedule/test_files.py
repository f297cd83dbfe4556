"""The edges file, and folders of SQL."""

import json

import pytest

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows.schedule.sources.edges_file import add_edges
from tallystick_ledger.workflows.schedule.sources.facts import Facts

CSV = "input,output\nraw,čistý\ndim,čistý\nčistý,report\n"


def read(tmp_path, content):
    (path := tmp_path / "edges").write_bytes(content.encode() if isinstance(content, str) else content)
    add_edges(path, known := Facts())
    return known.datasets


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "sep=;\n" + CSV.replace(",", ";"),
        "Our lineage\t\n\n" + CSV.replace(",", "\t") + "\t\n",
        'Target table, Source table,note\n"čistý", raw,x\nčistý,dim\nreport ,čistý,"a, b"\n',
        "# lineage\nraw -> čistý\n\ndim --> čistý  # a dimension\nčistý→report",
        "raw, dim -> čistý -> report\n",
    ],
)
def test_edges_as_people_save_them(tmp_path, content):
    assert {name: one.inputs for name, one in read(tmp_path, content).items()} == {
        "čistý": ["raw", "dim"],
        "report": ["čistý"],
    }


def test_a_column_can_name_the_job(tmp_path):
    assert read(tmp_path, "from,to,job\na,b,load\n,a,fetch\n")["a"].job == "fetch"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no edges"),
        ("a,b\nb,c\n", "line 1: 'a,b' is not an edge.* header `input,output`"),
        ("a -> b\nb ->\n", "line 2"),
        ("input,output\na,b,c\n", "line 2"),
        ("input,output\na,b\nc\n", "line 3"),
        ('input,output\na,"b\nc,d\n', "not CSV"),
        ("input,output,job\na,b,x\nc,b,y\n", "line 3: b is built by y here, and by x on line 2"),
        (bytes(200), "cannot be read as text"),
    ],
)
def test_an_unclear_edges_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(LedgerError, match=message):
        read(tmp_path, content)


@pytest.fixture
def folder(tmp_path):
    files = {
        "dims/customer.sql": "\ufeffcreate table dim.customer as\r\nselect * from raw.customers",
        "sales_1.SQL": "-- tallystick job: sales\ninsert into sales select * from dim.customer, audit\n"
        "-- tallystick ignore: audit",
        "sales_2.sql": "/* tallystick: job = sales */\n-- tallystick reads: a, b\nupdate sales set x = 1",
        "proc.sql": "-- tallystick parse: no\n-- tallystick reads: sales\n-- tallystick writes: report\ncall go()",
        "ddl.sql": "create table sales (x int)",
        ".hidden/x.sql": "nonsense nonsense nonsense",
    }
    for name, text in files.items():
        (path := tmp_path / "sql" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path / "sql"


def test_a_scan_declares_jobs_that_schedule_like_the_folder_itself(cli, folder):
    assert [(row["job"], row["inputs"], row["outputs"]) for row in cli.json("scan", folder)] == [
        ("dims.customer", ["raw.customers"], ["dim.customer"]),
        ("proc", ["sales"], ["report"]),
        ("sales", ["a", "b", "dim.customer"], ["sales"]),
    ]
    for source in (["--url", cli.folder], ["--url", "", "--sql", folder]):
        rows = cli.json("schedule", "airflow", "--explain", *source)
        assert [(row["before"], row["after"]) for row in rows] == [("dims.customer", "sales"), ("sales", "proc")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("select 1;\nselect from from where", "line 3: cannot be parsed near"),
        ("-- tallystick raeds: a", "line 2: the annotation 'raeds' is not known. Did you mean 'reads'?"),
        ("-- tallystick reads a", "line 2: write an annotation like"),
        ("-- tallystick dialect: postgress", "line 2: Unknown dialect"),
    ],
)
def test_a_job_with_a_file_that_cannot_be_read_is_reported_and_left_out(cli, folder, tmp_path, text, message):
    (folder / "sales_3.sql").write_text(f"-- tallystick job: sales\n{text}")
    outcome = cli("scan", folder, "--dry-run", "--format", "json")
    assert outcome.status == 1 and f"{folder / 'sales_3.sql'}, {message}" in outcome.err
    assert [row["job"] for row in json.loads(outcome.out)] == ["dims.customer", "proc"]
    assert not cli.folder.exists()
    outcome = cli("schedule", "airflow", "--sql", folder, "--url", "", "--out", tmp_path / "out")
    assert outcome.status == 2 and message in outcome.err and not (tmp_path / "out").exists()
