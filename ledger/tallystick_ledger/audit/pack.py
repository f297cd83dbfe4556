"""The evidence pack: one zip of entries, the proofs that they are in the logs, and a report made from them."""

import io
import json
import time
import zipfile
from collections import defaultdict
from hashlib import sha256

import msgspec
from msgspec import Struct

from tallystick_ledger.audit import proofs, report, scope, signed_notes, signing
from tallystick_ledger.audit.log import NAMES, Log, Name
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.signed_notes import Head
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store import entry_lines
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.entry_lines import EntryLines
from tallystick_schemas import formats, times
from tallystick_schemas.limits import MIB

MOST_BYTES = 256 * MIB
MANIFEST, KEYS, REPORT, JOURNAL, PROOFS = "manifest.note", "keys.txt", "report.html", "journal.jsonl", "proofs.json"

_EARLIER_HEADS = 1_000
_ERASED = "select digest, original from entry.erasure where target in (select unnest($1::json::bigint[]))"


class Manifest(Struct):
    """Signed as one line of JSON, which no verifier can take for a tree head."""

    format: int
    origin: str
    made: str
    subject: Subject
    heads: dict[Name, str]
    files: dict[str, str]
    """The SHA-256 of every other file."""


class Proofs(Struct):
    journal: list[tuple[int, list[str]]]
    """For each line of the journal file, its index in the log and its inclusion proof."""
    growth: dict[Name, dict[int, list[str]]]
    """Consistency proofs, by the size of an earlier head."""
    erased: dict[str, str] = {}
    """By the digest of each line that a redaction has changed, the one that the logs know it by."""


def make(store: Store, log: Log, subject: Subject) -> bytes:
    source = EntryLines(store)
    chosen = scope.partitions_of(source, subject)
    runs = scope.runs_of(source, subject, chosen)
    log.extend(store)
    signed, names = signing.sign(log), [*runs.attempts, *runs.upstream]
    records = _records(source, names, signed.through)
    journal = sorted(
        (n, line)
        for table, (condition, params) in scope.journal_conditions(subject, chosen, names).items()
        for n, line in source.of(table, 0, signed.through, condition, *params)
    )
    files = _run_files(log, signed, names, records)
    files[JOURNAL] = "".join(line + "\n" for _, line in journal)
    proved = _proofs(log, signed, [n for n, _ in journal])
    numbers = [n for n, _ in journal] + [n for run in names for n, _ in records[run]]
    proved.erased = dict(map(tuple, source.rows(_ERASED, [str(numbers)])))
    files[PROOFS] = msgspec.json.encode(proved).decode()
    files[KEYS] = "".join(key + "\n" for key in signed.keys)
    made, signer = times.spell(time.time_ns() // 1000), signing.signer(log)
    entries = [json.loads(line) for _, line in [*(row for run in names for row in records[run]), *journal]]
    files[REPORT] = report.render(subject, chosen, runs, entries, signed, made, str(signer.key))
    contents = {name: text.encode() for name, text in files.items()}
    if sum(map(len, contents.values())) > MOST_BYTES:
        raise _too_large()
    digests = {name: sha256(data).hexdigest() for name, data in contents.items()}
    manifest = Manifest(formats.PACK.current, signed.origin, made, subject, signed.heads, digests)
    contents[MANIFEST] = signer.sign(json.dumps(msgspec.to_builtins(manifest)) + "\n").encode()
    return _zipped(contents)


def _records(source: EntryLines, runs: list[str], through: int) -> dict[str, list[tuple[int, str]]]:
    """Each run's seal, or else how it stands, then its events, then its checks."""
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    size = 0
    for table, where in {"seal": "true", "progress": "true", **entry_lines.OF_A_RUN}.items():
        sql = f"""
            select n, run, {source.line[table]} from entry."{table}"
            where n > $1 and n <= $2 and {where} and run in (select unnest($3::varchar[])) order by n
        """
        rows = source.between(sql, 0, through, runs)
        for n, run, line in reversed(list(rows)) if table == "progress" else rows:
            if table != "progress" or not found[run]:
                found[run].append((n, line))
            if (size := size + len(line)) > MOST_BYTES:
                raise _too_large()
    return found


def _run_files(
    log: Log, signed: signing.SignedHeads, runs: list[str], records: dict[str, list[tuple[int, str]]]
) -> dict[str, str]:
    """Files are numbered, since a run's name may be no name for a file."""
    files, subtree, note = {}, log.subtrees("seals"), signed.heads["seals"]
    for number, run in enumerate(runs, start=1):
        record = records[run]
        is_sealed = bool(record) and record[0][1].startswith('{"entry":"seal"')
        stem = f"{'runs' if is_sealed else 'open'}/{number:05}"
        files[f"{stem}.jsonl"] = "".join(line + "\n" for _, line in record)
        if is_sealed:
            index = _place(log, "seals", record[0][0], signed)
            proof = proofs.inclusion_proof(subtree, index, Head.parse(note).size)
            files[f"{stem}.tlog-proof"] = signed_notes.proof_file(index, proof, note)
    return files


def _proofs(log: Log, signed: signing.SignedHeads, journal: list[int]) -> Proofs:
    found = Proofs([], {})
    for name in NAMES:
        subtree, size = log.subtrees(name), Head.parse(signed.heads[name]).size
        sizes = [old for old in signing.signed_sizes(log, name, _EARLIER_HEADS) if 0 < old < size]
        found.growth[name] = {
            old: [*map(signed_notes.spell, proofs.consistency_proof(subtree, old, size))] for old in sizes
        }
        for index in [_place(log, name, n, signed) for n in journal] if name == "journal" else ():
            found.journal.append((index, [*map(signed_notes.spell, proofs.inclusion_proof(subtree, index, size))]))
    return found


def _place(log: Log, name: Name, n: int, signed: signing.SignedHeads) -> int:
    if (index := log.place(name, n)) >= Head.parse(signed.heads[name]).size:
        raise LedgerError(f"Entry {n} is not in the {name} log, so no pack was made. Run `tallystick verify`.")
    return index


def _zipped(contents: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in sorted(contents, key=lambda name: (name != REPORT, "/" in name, name)):
            archive.writestr(name, contents[name])
    return buffer.getvalue()


def _too_large() -> QueryError:
    return QueryError(f"A pack holds at most {MOST_BYTES // MIB} MiB. Narrow it with --partition, --from or --to.")
