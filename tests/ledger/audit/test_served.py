"""The same commands, on a folder that a server holds and on its address."""

from tests.ledger.audit.exports import assert_same
from tests.ledger.audit.history import load, tamper
from tests.support.served import SECRETS, TOKENS, serving


def test_every_command_works_through_a_server(ledger, heads, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", SECRETS["viewer"])
    with serving(ledger.folder, TALLYSTICK_TOKENS=TOKENS) as server:
        for number, url in enumerate([ledger.folder, server.url]):
            server.send(load(f"served-{number}", 100 + number, 1000, "5230.10"))
            heads.write_text(heads.read_text() + ledger("head", "--url", url).out)
            assert f"Verified {11 + number} seals" in ledger("verify", "--since", heads, "--url", url).out
            made = ledger(
                "evidence", "--dataset", "sales", "--from", "2020-01-01", "--out", tmp_path / "p", "--url", url
            )
            assert made.status == ledger("verify", tmp_path / "p", "--since", heads).status == 0
            assert ledger("export", tmp_path / "out", "--url", url).status == 0
        assert_same(tmp_path / "out", server.sql)
        assert "holds nothing about" in ledger("evidence", "--dataset", "nothing").err
        for command in (["rebuild"], ["key", "--rotate"]):
            assert "needs the admin scope" in ledger(*command, "--url", server.url).err
            assert ledger(*command).status == 0
        assert len(ledger("key", "--url", server.url).out.split()) == 2
        assert "Stop it" in ledger("move", "--kafka", server.url.removeprefix("http://")).err
        server.send(load("last", 110, 1000, "5230.10"))
        assert server.stop() == 0
    tamper(ledger.folder, "update entry.seal set outcome = 'failed' where run = 'last'")
    with serving(ledger.folder) as server:
        outcome = ledger("verify", "--url", server.url)
    assert (outcome.status, "run last: its seal was edited" in outcome.out) == (1, True)
