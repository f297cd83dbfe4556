"""After `redact`, the text is in no file of the folder, and everything else is as it was."""

import json
import sqlite3
import zipfile
from contextlib import closing
from itertools import takewhile

import duckdb
import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

import tallystick
from tests.support import openlineage, shop
from tests.support.kafka import free_port, wait_for
from tests.support.killing import killed_at
from tests.support.parts import repeats
from tests.support.served import TOKENS, bearer, serving

SECRET = "ann.secret@example.com"
FIGURES = "select run, checkpoint, measure, value from measures union all select run, outcome, verdict, root from seals"


def leaky(name="leak"):
    steps = [
        shop.point("in", {"count": 5}, info={"who": SECRET}, x_note=SECRET),
        {"type": "info", "values": {SECRET: 1}},
        shop.point("out", {"count": 4}, writes="people"),
    ]
    first, *others = shop.run(name, "load", steps, outcome="failed", error=f"Traceback\nKeyError: {SECRET}")
    late = shop.point("late", {"count": 1}, run=name, info={"who": SECRET})
    return [first | {"params": {"user": SECRET}}, *others, late]


def holders(folder, text=SECRET):
    """DuckDB compresses, so its tables are read too."""
    found = [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
    if not (folder / "server.json").exists():
        with duckdb.connect(folder / "ledger.duckdb", read_only=True) as db:
            for schema, table in db.execute("select schema_name, table_name from duckdb_tables()").fetchall():
                if db.execute(f'from {schema}."{table}" t where contains(t::varchar, ?)', [text]).fetchall():
                    found.append(table)
    return found


def test_the_text_goes_and_the_proofs_stay(cli, tmp_path):
    cli.emit(*leaky(), *shop.run("other", "other", [{"type": "info", "values": {"kept": "as it was"}}]))
    (tmp_path / "heads").write_text(cli("head").out)
    assert cli("export", tmp_path / "export").status == 0
    figures, alerts = cli.rows(FIGURES), cli.rows("select alert, state from alerts order by 1")
    assert {"state.sqlite", "event", "seal", "alert", "stray"} <= set(holders(cli.folder))

    assert cli("redact", "leak", "--reason", "personal data", "--by", "dpo").status == 0
    assert holders(cli.folder) == []
    assert (sorted(cli.rows(FIGURES)), cli.rows("select alert, state from alerts order by 1")) == (
        sorted(figures),
        alerts,
    )
    assert cli.rows("select run, key from info") == [("other", "kept")]
    assert cli("evidence", "--dataset", "people", "--out", tmp_path / "pack.zip").status == 0
    for what in ([], [tmp_path / "pack.zip"]):
        status, said, _ = cli("verify", *what, "--since", tmp_path / "heads")
        assert (status, "Run leak was redacted by dpo" in said, "personal data" in said) == (0, True, True), said
    with zipfile.ZipFile(tmp_path / "pack.zip") as pack:
        assert not any(SECRET.encode() in pack.read(name) for name in pack.namelist())
    assert cli("export", tmp_path / "export").status == 0
    assert [
        f for f in (tmp_path / "export").rglob("*.parquet") if SECRET in str(duckdb.read_parquet(str(f)).fetchall())
    ] == []

    cli.emit(*leaky(), *({"type": "acknowledge", "alert": alert, "reason": "seen"} for alert, _ in alerts))
    assert (holders(cli.folder), cli("show", "leak").status, cli("verify").status) == ([], 0, 0)


def test_record_keys_go_even_while_the_job_that_wrote_them_lives(cli):
    key = "ann.b"
    people = f"select * from (values ('{key}'), ('bob')) people (email)"
    with tallystick.run("load", id="keys", params={"user": SECRET}) as run:
        run.checkpoint("in", duckdb.sql(people), key=tallystick.Key("email", mode="text"))
        run.checkpoint(
            "out",
            duckdb.sql(f"{people} where email = 'bob'"),
            key=tallystick.Key("email", mode="text"),
            writes="people",
        )
    assert [row["key"] for row in cli.json("sql", "from records where scope = 'run'")] == [key]
    cli.emit(
        *shop.run(
            "next",
            "report",
            [shop.point("in", {"count": 1}, reads="people"), shop.point("out", {"count": 1}, writes="report")],
        )
    )
    trust = cli.rows("select dataset, trust from datasets order by 1")
    assert (trust, "trust" in holders(cli.folder, key)) == ([("people", "broken"), ("report", "tainted")], True)
    assert cli("redact", "keys", "--reason", "personal data").status == 0
    assert (holders(cli.folder), cli.rows("from strays"), cli("verify").status) == ([], [], 0)
    assert key not in "".join(cli("diff", "keys", "in", "out")[1:])
    cli.emit(
        *shop.run(
            "later",
            "report",
            [shop.point("in", {"count": 1}, reads="people"), shop.point("out", {"count": 1}, writes="report")],
        )
    )
    assert (holders(cli.folder, key), cli.rows("select dataset, trust from datasets order by 1")) == ([], trust)


def test_a_facet_goes_unless_another_run_sent_it_too(cli):
    def run(name, **facets):
        parts = {key: {"text": text * 100} for key, text in facets.items()}
        return [openlineage.event(state, run=name, facets=parts) for state in ("START", "COMPLETE")]

    cli.emit(*run("a", own=SECRET, shared="common "), *run("b", shared="common "))
    cli.emit({"type": "end", "run": "a", "emitters": {}})
    whole = cli.rows("select message from events where run = 'b'")
    assert cli("redact", "a", "--reason", "personal data").status == 0
    assert (holders(cli.folder), cli.rows("select message from events where run = 'b'")) == ([], whole)
    cli.emit(*run("c", own=SECRET, shared="common "))
    ((message,),) = cli.rows("select message from events where run = 'c' limit 1")
    assert (message.count(SECRET), message.count("common"), cli("verify").status) == (100, 100, 0)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("update entry.seal set verdict = 'balanced' where run = 'leak'", "its seal was edited"),
        ("""update entry.event set body = replace(body, '4', '5') where checkpoint = 'out'""", "was edited"),
        ("delete from entry.redaction", "no redaction of its run accounts for that"),
    ],
)
def test_a_redacted_run_is_still_guarded(cli, edit, named):
    assert cli.emit(*leaky())("redact", "leak", "--reason", "personal data").status == 0
    with duckdb.connect(cli.folder / "ledger.duckdb") as db:
        db.execute(edit)
    status, said, _ = cli("verify")
    assert (status, named in said) == (1, True), said


@pytest.mark.parametrize(
    "step", ["store.duckdb_file.put_in_place", *repeats("retention.erasing.erase", "retention.traces.vacuum")]
)
def test_one_that_is_killed_is_reported_and_finished_by_the_next(cli, step):
    cli.emit(*leaky())
    killed_at(step, "redact", "leak", "--reason", "personal data", "--url", cli.folder)
    status, said, _ = cli("verify")
    assert (status, "not finished" in said) == (0, True)
    assert cli("redact", "leak", "--reason", "personal data").status == 0
    assert (holders(cli.folder), "not finished" in cli("verify").out) == ([], False)


@pytest.mark.parametrize(("run", "named"), [("typo", "There is no run"), ("open", "still open")])
def test_only_a_sealed_run_can_be_redacted(cli, run, named):
    status, _, said = cli.emit({"type": "start", "run": "open"})("redact", run, "--reason", "why")
    assert (status, named in said, cli.rows("from redactions")) == (2, True, [])


@pytest.mark.integration
@pytest.mark.timeout(600)
def test_the_next_holder_of_the_lease_inherits_a_waiting_message_without_the_text(cli, unstarted_stack):
    def last_copy():
        reader = Consumer({"bootstrap.servers": stack.broker, "group.id": "unused", "enable.partition.eof": True})
        reader.assign([TopicPartition(stack.topic("internal.servers"), 0, OFFSET_BEGINNING)])
        with closing(reader):
            records = takewhile(lambda record: not record.error(), iter(lambda: reader.poll(60), None))
            return str({record.key(): record.value() for record in records})

    stack, settings = unstarted_stack, cli.folder.with_name("notifications.yml")
    settings.write_text(f"receivers: {{away: {{webhook: 'http://127.0.0.1:{free_port()}'}}}}\ntiming: {{wait: 0}}")
    stack.start_worker("--partitions", 1).wait()
    stack.start_server("--notifications", settings).wait()
    stack.post(leaky())
    stack.wait_for(lambda: SECRET in last_copy(), "a message that waits")
    assert cli("redact", "leak", "--reason", "personal data", "--url", stack.url).status == 0
    stack.wait_for(lambda: SECRET not in last_copy(), "the servers' copy to be replaced")
    assert "[redacted]" in last_copy()


@pytest.mark.integration
def test_a_server_redacts_for_an_admin_and_its_outbox_too(cli):
    def waiting():
        with closing(sqlite3.connect(cli.folder / "notifications.sqlite")) as db:
            return [json.loads(body) for (body,) in db.execute("select body from messages where state = 'waiting'")]

    settings = cli.folder.with_name("notifications.yml")
    settings.write_text(f"receivers: {{away: {{webhook: 'http://127.0.0.1:{free_port()}'}}}}\ntiming: {{wait: 0}}")
    with serving(cli.folder, options=["--notifications", settings], TALLYSTICK_TOKENS=TOKENS) as server:
        server.send(leaky())
        wait_for(lambda: SECRET in str(waiting()), "a message that waits")
        asked = {"run": "leak", "reason": "personal data"}
        statuses = [
            server.http.post("/api/v1/redact", json=asked, headers=bearer(who)).status_code
            for who in ("job", "operator")
        ]
        assert (statuses, holders(cli.folder), bool(waiting())) == ([403, 200], [], True)
        server.send(shop.leaking("next", "load"))
        assert server.sql("select run, sender from redactions") == [["leak", "operator"]]
        assert cli("verify").status == 0
    assert (holders(cli.folder), cli.rows("select count(*) from seals")) == ([], [(2,)])
