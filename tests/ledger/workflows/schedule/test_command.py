"""`tallystick schedule`, on real ledgers."""

import pytest

from tests.support.schedules import declared, food_delivery, run, saved

FILES = {"airflow": "tallystick_dags.py", "azkaban": "tallystick.zip", "dagster": "tallystick_definitions.py"}


def explained(cli, *options):
    return sorted(tuple(row.values()) for row in cli.json("schedule", "airflow", "--explain", *options))


def pairs(cli, *options):
    return [row[:2] for row in explained(cli, *options)]


def on(day, events):
    return [event | {"time": f"2025-{day}T00:00:00Z"} for event in events]


def test_each_kind_of_lineage_gives_edges_and_says_so(cli):
    cli.emit(
        {"type": "dataset", "dataset": "A", "inputs": ["raw"]},
        {"type": "dataset", "dataset": "b", "inputs": ["A"], "job": "named"},
        declared("declares", ["b"], ["c"]),
        {"type": "job", "job": "has_sql", "sql": "insert into d select * from c join a using (id)"},
        *run("r1", "ran", reads=["d"], writes=["e"]),
        {"type": "lineage", "run": "r2", "job": "ran_sql", "sql": "select * from e"},
        {"type": "end", "run": "r2"},
        *run("r3", "ran", reads=["b"], outcome="failed"),
        *run("nameless", None, reads=["e"]),
    )
    assert explained(cli) == [
        ("build_A", "has_sql", "A", "dataset lineage", "its SQL"),
        ("build_A", "named", "A", "dataset lineage", "dataset lineage"),
        ("declares", "has_sql", "c", "declared", "its SQL"),
        ("has_sql", "ran", "d", "its SQL", "recent runs"),
        ("named", "declares", "b", "dataset lineage", "declared"),
        ("ran", "ran_sql", "e", "recent runs", "its SQL"),
    ]


def test_old_runs_age_out_but_not_because_of_runs_that_name_no_dataset(cli, tmp_path):
    cli.emit(
        *(declared(name, [], [name]) for name in "abc"),
        *on("01-01", run("r1", "report", reads=["a"])),
        *on("03-01", run("r2", "report", reads=["b"])),
        *on("03-02", run("r3", "report", reads=["c"])),
        *on("09-01", run("r4", "report")),
    )
    assert pairs(cli) == [("b", "report"), ("c", "report")]
    assert pairs(cli, "--overrides", saved(tmp_path, recent={"runs": 1})) == [("c", "report")]


def test_a_changed_declaration_replaces_what_came_before_and_a_repeated_one_does_not(cli):
    cli.emit(*(declared(name, [], [name]) for name in "abc"), *run("r1", "report", reads=["a"]))
    cli.emit(declared("report", ["b"], []))
    cli.emit(*run("r2", "report", reads=["c"]))
    cli.emit(declared("report", ["b"], []))
    assert pairs(cli) == [("b", "report"), ("c", "report")]


def test_a_child_run_is_rolled_into_the_task_that_started_it(cli, tmp_path):
    cli.emit(*run("p", "task"), *run("c", "script", writes=["a"], parent="p"), declared("report", ["a"], []))
    assert pairs(cli, "--overrides", saved(tmp_path, jobs={"task": {"command": "x"}})) == [("task", "report")]


def test_check_shows_drift_and_writes_nothing(cli, tmp_path):
    out = tmp_path / "out"
    cli.emit(declared("load", [], ["a"]), declared("report", ["a"], []))
    assert cli("schedule", "airflow", "--out", out, "--check").status == 1
    for engine in FILES:
        assert cli("schedule", engine, "--out", out).status == 0
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert set(before) == set(FILES.values())
    cli.emit(*run("r1", "load", writes=["a"]))
    assert [cli("schedule", engine, "--out", out, "--check").status for engine in FILES] == [0, 0, 0]
    cli.emit(declared("audit", ["a"], []))
    for engine in FILES:
        outcome = cli("schedule", engine, "--out", out, "--check")
        assert outcome.status == 1
        assert any(line[0] == "+" and "and audit reads it" in line for line in outcome.out.splitlines())
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_a_command_from_an_event_needs_the_operators_word(cli, tmp_path):
    cli.emit(declared("load", [], ["a"], command="fetch --all"), {"type": "job", "job": "odd", "sql": "selec x"})
    written = tmp_path / FILES["airflow"]
    outcome = cli("schedule", "airflow", "--out", tmp_path)
    assert "placeholder that fails: load, odd" in outcome.err and "--event-commands" in outcome.err
    assert "The SQL of odd, line 1" in outcome.err
    assert "fetch" not in written.read_text()
    assert cli("schedule", "airflow", "--out", tmp_path, "--event-commands", "--strict").status == 1
    assert "fetch" not in written.read_text()
    cli("schedule", "airflow", "--out", tmp_path, "--event-commands")
    assert "tallystick exec --job load -- sh -c 'fetch --all'" in written.read_text()


@pytest.fixture
def from_edges(cli, tmp_path):
    (path := tmp_path / "edges.txt").write_text("a -> b -> c")
    return lambda *options: cli("schedule", *options, "--edges", path, "--url", "", "--out", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2", "line 1: version: the file has overrides format 2"),
        ("jobs:\n  a:\n    retrys: 2", "line 3: jobs.a.retrys: this key is not known. Did you mean 'retries'?"),
        ("jobs:\n  a:\n    schedule: 0 25 * * *", "line 3: jobs.a.schedule: "),
        ("schedule: {cron: '@daily', zone: Mars}", "is not a time zone"),
        ("jobs:\n  a:\n    command: true", "line 3: jobs.a.command: expected a line for the shell"),
        ("jobs:\n  a:\n    trigger: hook", "line 3: jobs.a.trigger: `servers` has no 'hook'"),
        ("name: a/b", "line 1: name: expected a letter"),
        ("jobs: {build_b: {inputs: c}}", "build_b -> build_c -> build_b"),
    ],
)
def test_a_bad_overrides_file_is_refused_and_nothing_is_written(from_edges, tmp_path, text, message):
    (path := tmp_path / "overrides.yaml").write_text(text)
    outcome = from_edges("airflow", "--overrides", path)
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / FILES["airflow"]).exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("print('mine')", "not generated by Tallystick"),
        ("# Generated by `tallystick schedule`, format 2", "Upgrade Tallystick"),
    ],
)
def test_a_file_that_is_not_ours_to_replace_is_left_alone(from_edges, tmp_path, content, message):
    (path := tmp_path / FILES["dagster"]).write_text(content)
    outcome = from_edges("dagster")
    assert (outcome.status, path.read_text()) == (2, content) and message in outcome.err


def test_an_empty_ledger_does_not_empty_the_schedule(cli, tmp_path):
    outcome = cli("schedule", "airflow", "--out", tmp_path / "out")
    assert outcome.status == 2 and "no job to schedule" in outcome.err and not (tmp_path / "out").exists()


def test_the_food_delivery_pipeline(cli, samples, tmp_path):
    expected = food_delivery(cli, samples)
    assert pairs(cli) == expected
    assert "(13 jobs, 14 edges)" in cli("schedule", "azkaban", "--out", tmp_path).out
