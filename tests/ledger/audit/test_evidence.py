import json
import re
import shutil
import zipfile
from hashlib import sha256

import pytest

from tallystick_ledger.audit import log, signing
from tests.ledger.audit.history import DAY, MARKUP, load, rezip, tamper, unzip
from tests.support import shop
from tests.support.fold import at


@pytest.fixture
def pack(ledger, tmp_path):
    outcome = ledger("evidence", "--dataset", "sales", "--partition", DAY, "--out", tmp_path / "pack.zip")
    assert outcome.status == 0, outcome
    return tmp_path / "pack.zip"


def sections(pack):
    parts = re.split(r'<h2 id="(\w+)">', unzip(pack)["report.html"].decode())
    return {"top": parts[0], **dict(zip(parts[1::2], parts[2::2], strict=True))}


def linked(section):
    return re.findall(r'<a href="#run-\d+">([^<]*)', section)


def file_of(files, run):
    return next(name for name, data in files.items() if "/" in name and f'"run":"{run}"'.encode() in data)


def test_the_report_tells_everything_about_the_partition_and_nothing_else(pack):
    report = sections(pack)
    assert "2 of " in report["top"]
    assert linked(report["attempts"]) == ["crashed", "leaky", "rounded", "twice", "still-open"]
    assert linked(report["upstream"]) == ["extract-1", "stage-1"]
    assert "report-1" in report["readers"]
    assert linked(report["failed"]) == ["leaky", "leaky"]
    assert "-130.1" in report["failed"]
    assert "sum(amount) is not measured" in report["unchecked"]
    assert "It is not sealed" in report["unchecked"]
    assert (linked(report["tolerances"]), "tolerance 0.05" in report["tolerances"]) == (["rounded"], True)
    assert "a slow logger" in report["acknowledgements"]
    assert "&lt;script&gt;" in report["retractions"]
    assert linked(report["strays"]) == ["rounded"]
    everything = b"".join(unzip(pack).values())
    assert [word for word in (b"payroll", b"other-day", b"extract-0") if word in everything] == []
    assert MARKUP not in "".join(report.values())


def test_a_pack_can_be_of_a_whole_dataset_a_source_or_a_span(ledger, tmp_path):
    def attempts(*arguments):
        assert ledger("evidence", "--out", tmp_path / "p.zip", "--dataset", *arguments).status == 0
        return linked(sections(tmp_path / "p.zip")["attempts"])

    assert "other-day" in attempts("sales")
    assert attempts("sales", "--from", at(25)[:19], "--to", at(45)[:19]) == ["leaky", "rounded"]
    assert attempts("shop") == []
    assert "Nothing was checked" in sections(tmp_path / "p.zip")["top"]
    assert (
        "holds nothing about partition x of wagez" in ledger("evidence", "--dataset", "wagez", "--partition", "x").err
    )


def test_a_pack_verifies_with_no_ledger(ledger, heads, tmp_path):
    ledger.emit(*load("later", 100, 1000, "5230.10"))("evidence", "--dataset", "sales", "--out", tmp_path / "p.zip")
    key = ledger("key").out.strip()
    shutil.rmtree(ledger.folder)
    outcome = ledger("verify", tmp_path / "p.zip", "--key", key, "--since", heads)
    assert (outcome.status, ledger.folder.exists()) == (0, False), outcome
    assert "Verified 8 seals" in outcome.out
    assert "came from the pack itself" in ledger("verify", tmp_path / "p.zip").out


def test_a_pack_of_another_ledger_fails_against_a_key(ledger, pack, tmp_path):
    ledger("sql", "select 1", "--url", tmp_path / "other")
    outcome = ledger("verify", pack, "--key", ledger("key", "--url", tmp_path / "other").out.strip())
    assert (outcome.status, "not signed by a trusted key" in outcome.out) == (1, True)


def test_a_change_to_any_file_fails(ledger, pack):
    files = unzip(pack)
    for name, data in files.items():
        for changed in (data[:40] + bytes([data[40] ^ 1]) + data[41:], b"", None):
            rezip(pack, {n: d for n, d in (files | {name: changed}).items() if d is not None})
            outcome = ledger("verify", pack)
            assert outcome.status == (2 if name == "manifest.note" and changed is None else 1), (name, outcome)
            assert name in outcome.out + outcome.err
    rezip(pack, files | {"README.html": b"all is well"})
    assert "README.html was added" in ledger("verify", pack).out


def signed_again(folder, files, **changes):
    manifest = json.loads(files.pop("manifest.note").splitlines()[0]) | changes
    manifest["files"] = {name: sha256(data).hexdigest() for name, data in files.items()}
    with log.opened(folder) as logs:
        return files | {"manifest.note": signing.signer(logs).sign(json.dumps(manifest) + "\n").encode()}


@pytest.mark.parametrize(
    ("run", "old", "new", "named"),
    [
        ("leaky", b'\\"count\\": 990', b'\\"count\\": 1000', "run leaky: checkpoint event e3 was edited"),
        ("leaky", b'"ok":false', b'"ok":true', "run leaky: its record in runs/00002.jsonl is not the one"),
        (None, b"a slow logger", b"approved", "of journal.jsonl is not in the signed log"),
    ],
)
def test_even_the_key_s_holder_cannot_edit_an_entry_under_the_same_heads(ledger, pack, run, old, new, named):
    files = unzip(pack)
    name = file_of(files, run) if run else "journal.jsonl"
    rezip(pack, signed_again(ledger.folder, files | {name: files[name].replace(old, new)}))
    outcome = ledger("verify", pack)
    assert (outcome.status, named in outcome.out) == (1, True), outcome


def test_a_newer_pack_and_a_zip_bomb_are_refused(ledger, pack):
    rezip(pack, signed_again(ledger.folder, unzip(pack), format=2))
    assert "Upgrade Tallystick" in ledger("verify", pack).err
    with zipfile.ZipFile(pack, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("x", "w") as file:
        file.writelines(bytes(2**20) for _ in range(300))
    assert "unpacks to over 256 MiB" in ledger("verify", pack).err


def test_no_pack_is_made_of_a_ledger_that_was_edited(ledger, tmp_path):
    tamper(ledger.folder, "update entry.seal set verdict = 'balanced' where run = 'leaky'")
    outcome = ledger("evidence", "--dataset", "sales", "--out", tmp_path / "p.zip")
    assert (outcome.status, "run leaky" in outcome.err, (tmp_path / "p.zip").exists()) == (2, True, False)


@pytest.mark.parametrize("november", ["2026-11", "day=2026-11-01..2026-11-30", "day=2026-11-*"])
def test_a_month_of_data_is_chosen_whenever_it_was_written(cli, tmp_path, november):
    for day in ("10-31", "11-01", "11-02", "11-04", "12-01"):
        write = shop.point("out", {"count": 1}, writes="sales", partition=f"day=2026-{day}")
        cli.emit(*shop.run(day, "load", [shop.point("in", {"count": 1}), write]))
    cli.emit(*shop.run("11-03", "load", [], partition="day=2026-11-03", outcome="failed"))
    assert cli("evidence", "--dataset", "sales", "--partition", november, "--out", tmp_path / "p.zip").status == 0
    report = sections(tmp_path / "p.zip")
    assert linked(report["attempts"]) == ["11-01", "11-02", "11-04", "11-03"]
    assert "It covers 3 partitions" in report["top"]
    assert ("no content for 2026-11-03, 2026-11-05 to 2026-11-30" in report["top"]) == ("*" not in november)
    assert cli("verify", tmp_path / "p.zip").status == 0
