import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tallystick_ledger.audit.verify_ledger import hash_of
from tallystick_ledger.store import entry_lines
from tests.ledger.audit import history
from tests.ledger.audit.history import point, run, tamper
from tests.support import stories

LOADED = "run = 'leaky' and id = 'e3'"
BODY = json.dumps(next(e for e in history.EVENTS if (e.get("run"), e.get("id")) == ("leaky", "e3"))).replace(
    "990", "1000"
)


def swap(table, where):
    both = f"(select sum(n) from entry.{table} where {where})"
    return f"update entry.{table} set n = {both} - n where {where}"


TAMPERINGS = {
    "run leaky: checkpoint event e3 was edited": f"update entry.event set body = '{BODY}' where {LOADED}",
    "run leaky: its events do not give the root": (
        f"update entry.event set body = '{BODY}', hash = '{hash_of(BODY)}' where {LOADED}"
    ),
    "run leaky: its checkpoint event e3 was edited": f"update entry.event set measures = '{{}}' where {LOADED}",
    "run leaky: 1 of its 6 events and checks were dropped, the first after its checkpoint event e2": (
        f"delete from entry.event where {LOADED}"
    ),
    "run leaky: its checkpoint event e2 was reordered": swap("event", "run = 'leaky' and id in ('e2', 'e3')"),
    "run leaky: its checkpoint event forged was added": (
        f"insert into entry.event select * replace ('forged' as id) from entry.event where {LOADED}"
    ),
    "1 of the event entries were added by other means": (
        f"insert into entry.event select * replace (10000 as n) from entry.event where {LOADED}"
    ),
    "run leaky: its check of count at loaded was edited": "update entry.check set ok = true where run = 'leaky'",
    "run leaky: its seal was edited": "update entry.seal set verdict = 'balanced' where run = 'leaky'",
    "run crashed: its seal was dropped": "delete from entry.seal where run = 'crashed'",
    "run leaky: its seal was dropped": ";".join(
        f"delete from entry.{t} where run = 'leaky'" for t in ("seal", "event", "check")
    ),
    "run leaky: its seal was reordered": swap("seal", "run in ('leaky', 'rounded')"),
    "run forged: its seal is not the one in the log": (
        "insert into entry.seal select * replace ('forged' as run) from entry.seal where run = 'leaky'"
    ),
    "run still-open: start event e1 was edited": "update entry.event set body = 'x' where run = 'still-open'",
    "(type retract, dataset sales) was edited": "update entry.statement set sender = 'x' where type = 'retract'",
    "(dataset sales, run twice) was edited": "update entry.version set state = 'committed' where state = 'retracted'",
    "alert entry": "delete from entry.alert where rule = 'mismatch'",
    "stray entry": "delete from entry.stray",
}


@pytest.mark.parametrize("named", TAMPERINGS)
def test_tampering_fails_and_is_named_even_before_a_head_is_signed(ledger, named):
    tamper(ledger.folder, TAMPERINGS[named])
    outcome = ledger("verify")
    assert (outcome.status, named in outcome.out) == (1, True), outcome
    assert "run extract" not in outcome.out


def test_a_ledger_that_only_grew_verifies_from_every_head(ledger, heads, monkeypatch):
    monkeypatch.setattr(entry_lines, "PAGE", 70)
    events = stories.disordered(stories.story(1, runs=12).events, 1)
    for part in (events[:30], events[30:]):
        heads.write_text(heads.read_text() + ledger.emit(*part)("head").out)
    outcome = ledger("verify", "--since", heads, "--key", ledger("key").out.strip())
    ((seals, events),) = ledger.rows("select (select count(*) from seals), (select count(*) from events)")
    assert outcome.status == 0, outcome
    assert f"Verified {seals} seals, {events} events" in outcome.out
    assert "only grew from each of the 6 earlier heads" in outcome.out


def forget(folder, *tables):
    """The ledger takes every entry in afresh, under the same name and key."""
    with closing(sqlite3.connect(folder / "audit.sqlite")) as db:
        db.executescript("update ledger set through = 0;" + "".join(f"delete from {table};" for table in tables))


def test_a_rewritten_log_does_not_give_the_signed_root_and_is_not_signed(ledger, heads):
    tamper(ledger.folder, TAMPERINGS["run leaky: its seal was edited"])
    forget(ledger.folder, "seals", "journal", "tiles")
    assert "no longer give the root that was last signed for the seals log" in ledger("verify").out
    assert "nothing was signed" in ledger("head").err


def test_only_a_head_kept_elsewhere_shows_a_history_that_was_signed_again(ledger, heads):
    tamper(ledger.folder, TAMPERINGS["run leaky: its seal was edited"])
    forget(ledger.folder, "seals", "journal", "tiles", "heads")
    assert ledger.emit(*run("next", "load", 100))("head").status == 0
    alone, with_head = ledger("verify"), ledger("verify", "--since", heads)
    assert (alone.status, "rewritten and signed again would pass" in alone.out) == (0, True)
    assert (with_head.status, "seals log at size 10 is not the start of today's log" in with_head.out) == (1, True)


def test_an_older_copy_and_a_new_log_fail_against_a_head(ledger, heads, tmp_path):
    shutil.copytree(ledger.folder, tmp_path / "older")
    heads.write_text(ledger.emit(*run("next", "load", 100, point("a", 1)))("head").out)
    assert "entries were dropped since" in ledger("verify", "--since", heads, "--url", tmp_path / "older").out
    (ledger.folder / "audit.sqlite").unlink()
    assert "its log was replaced" in ledger("verify", "--since", heads).out


def test_the_key_is_private_and_can_be_rotated(ledger, heads, tmp_path):
    private = ledger.folder / "signing.key"
    before, (old,) = private.read_bytes(), ledger("key").out.split()
    assert private.stat().st_mode & 0o777 == 0o600
    (tmp_path / "keys").write_text(ledger("key", "--rotate").out)
    first, new = (tmp_path / "keys").read_text().split()
    assert (first, private.stat().st_mode & 0o777) == (old, 0o600)
    assert private.read_bytes() != before
    assert ledger("verify", "--since", heads, "--key", tmp_path / "keys").status == 0
    for one in (old, new):
        assert "is not signed by a trusted key" in ledger("verify", "--since", heads, "--key", one).out


def test_a_missing_key_signs_nothing_and_is_not_needed_to_verify(ledger, heads, tmp_path, monkeypatch):
    (ledger.folder / "signing.key").rename(tmp_path / "kept")
    assert "is gone" in ledger("head").err
    assert ledger("verify", "--since", heads).status == 0
    monkeypatch.setenv("TALLYSTICK_SIGNING_KEY_FILE", str(tmp_path / "kept"))
    assert ledger("head").out == heads.read_text()


def test_heads_may_have_been_saved_on_windows(ledger, heads):
    heads.write_bytes(b"\xef\xbb\xbf" + heads.read_bytes().replace(b"\n", b" \r\n").rstrip())
    assert ledger("verify", "--since", heads).status == 0


def test_mistakes_are_errors_and_never_a_pass(ledger, heads, tmp_path):
    heads.write_text(heads.read_text()[:-200])
    for arguments, message in [
        (["--since", heads], "something other than signed tree heads"),
        (["--key", "nonsense"], "not an Ed25519 verifier key"),
        (["--url", tmp_path / "mistyped"], "There is no ledger"),
        ([heads], "not a whole zip"),
    ]:
        outcome = ledger("verify", *arguments)
        assert (outcome.status, message in outcome.err) == (2, True), outcome


def test_a_newer_log_is_refused(ledger):
    with closing(sqlite3.connect(ledger.folder / "audit.sqlite")) as db:
        db.execute("pragma user_version = 99")
    assert "Upgrade Tallystick" in ledger("verify").err


def test_rebuild_gives_the_same_rows_from_the_entries(ledger, heads):
    def rows():
        return {view: sorted(ledger.rows(f"from {view}"), key=repr) for view in ("runs", "lineage", "checks", "events")}

    before = rows()
    tamper(ledger.folder, "delete from derived.edges; create or replace view checks as select 1 as ok")
    assert rows() != before
    assert ledger("rebuild").status == 0
    assert rows() == before
    assert ledger("head").out == heads.read_text()
