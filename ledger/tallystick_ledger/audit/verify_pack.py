"""Verifying an evidence pack, with nothing but its own bytes and whatever keys and heads the verifier has kept."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import IO, Any, NamedTuple

import msgspec

from tallystick_ledger.audit import proofs, removals, signed_notes, verify_heads
from tallystick_ledger.audit.pack import JOURNAL, KEYS, MANIFEST, MOST_BYTES, PROOFS, Manifest, Proofs
from tallystick_ledger.audit.signed_notes import BadNote, Head, Key
from tallystick_ledger.audit.verify_ledger import Verification, hash_of, root_of
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.entry_lines import ERASABLE
from tallystick_schemas import formats, merkle
from tallystick_schemas.limits import MIB

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)
_ROOM_FOR_THE_MANIFEST = 16 * MIB


class Unpacked(NamedTuple):
    findings: Verification
    manifest: Manifest | None = None
    signers: Sequence[Key] = ()
    unsealed: int = 0


class _Erased(NamedTuple):
    originals: dict[str, str]
    runs: set[str]

    def digest(self, line: bytes) -> bytes:
        """The one that the logs know the line by."""
        digest = merkle.leaf_hash(line)
        if (original := self.originals.get(digest.hex())) is None:
            return digest
        entry = json.loads(line)
        is_of_any_run = entry["entry"] in removals.SHARED or not entry.get("run")
        is_covered = bool(self.runs) if is_of_any_run else entry["run"] in self.runs
        return bytes.fromhex(original) if is_covered and entry["entry"] in ERASABLE else digest


class _Stamp(msgspec.Struct):
    format: int


def verify(file: IO[bytes], trusted: Sequence[Key], earlier: Sequence[str]) -> Unpacked:
    """With no trusted key, those that the pack lists are taken."""
    found = Verification()
    contents = _read(file, found)
    try:
        keys = trusted or [Key.parse(line) for line in contents.get(KEYS, b"").decode().split()]
        note = contents.pop(MANIFEST).decode()
        text = signed_notes.open_note(note, keys)
        formats.PACK.check(msgspec.json.decode(text, type=_Stamp).format, "The pack", LedgerError)
        manifest = msgspec.json.decode(text, type=Manifest)
    except ValueError as error:
        found.add([f"{MANIFEST} or {KEYS} {error if isinstance(error, BadNote) else 'is malformed'}"])
        return Unpacked(found)
    found.add(_files(manifest, contents))
    erased = _Erased({}, set())
    try:
        given = msgspec.json.decode(contents[PROOFS], type=Proofs)
        erased = _Erased(given.erased, _redacted(contents[JOURNAL], found))
        found.add(
            verify_heads.problems(
                manifest.origin, manifest.heads, keys, earlier, lambda name, old, _: given.growth[name].get(old)
            )
        )
        found.add(_journal(contents[JOURNAL], given, Head.parse(manifest.heads["journal"]), erased, found))
    except _MALFORMED:
        found.add([f"{JOURNAL} or {PROOFS} is malformed"])
    for name in sorted(name for name in contents if name.endswith(".jsonl") and name != JOURNAL):
        try:
            found.add(_run(name, contents, manifest, erased, found))
        except _MALFORMED:
            found.add([f"{name} or its proof is malformed"])
    unsealed = sum(name.startswith("open/") for name in contents)
    return Unpacked(found, manifest, [key for key in keys if _has_signed(key, note)], unsealed)


def _read(file: IO[bytes], found: Verification) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    try:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MOST_BYTES + _ROOM_FOR_THE_MANIFEST:
                raise LedgerError(f"The zip unpacks to over {MOST_BYTES // MIB} MiB, which no pack does.")
            for member in members:
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile(f"{member.filename} is not deflated")
                found.add([f"{member.filename} is in the zip twice"] * (member.filename in contents))
                with archive.open(member) as stream:
                    contents[member.filename] = stream.read(member.file_size + 1)
    except _UNREADABLE as error:
        raise LedgerError(f"The file is not a whole zip ({error}). Ask for the pack again.") from None
    if MANIFEST not in contents:
        raise LedgerError(
            f"The zip has no {MANIFEST} at its top, so it is not a pack as `tallystick evidence` wrote it."
        )
    return contents


def _has_signed(key: Key, note: str) -> bool:
    try:
        return bool(signed_notes.open_note(note, [key]))
    except BadNote:
        return False


def _files(manifest: Manifest, contents: dict[str, bytes]) -> Iterator[str]:
    for name in sorted(contents.keys() | manifest.files.keys()):
        if name not in contents:
            yield f"{name} was dropped from the pack"
        elif name not in manifest.files:
            yield f"{name} was added to the pack"
        elif sha256(contents[name]).hexdigest() != manifest.files[name]:
            yield f"{name} was edited"


def _lines(data: bytes) -> list[bytes]:
    return data.removesuffix(b"\n").split(b"\n") if data else []


def _redacted(journal: bytes, found: Verification) -> set[str]:
    """These lines are proved with the rest of the journal, and no erasure can stand in for one of them."""
    entries = list(map(json.loads, _lines(journal)))
    redactions = [entry for entry in entries if entry["entry"] == "redaction"]
    found.removals = list(map(removals.of_redaction, redactions))
    return {entry["run"] for entry in redactions}


def _journal(data: bytes, given: Proofs, head: Head, erased: _Erased, found: Verification) -> Iterator[str]:
    for number, (line, (index, proof)) in enumerate(zip(_lines(data), given.journal, strict=True), start=1):
        found.others += 1
        if not proofs.is_included(erased.digest(line), index, head.size, verify_heads.hashes_of(proof), head.root):
            yield f"the {json.loads(line)['entry']} entry on line {number} of {JOURNAL} is not in the signed log"


def _run(
    name: str, contents: dict[str, bytes], manifest: Manifest, erased: _Erased, found: Verification
) -> Iterator[str]:
    lines = _lines(contents[name])
    entries: list[dict[str, Any]] = [json.loads(line) for line in lines]
    events = [entry for entry in entries if entry["entry"] == "event"]
    found.events += len(events)
    for event in events:
        if event["run"] not in erased.runs and hash_of(event["body"]) != event["hash"]:
            yield f"run {event['run']}: {event['type']} event {event['id']} was edited: its body does not give its hash"
    if name.startswith("open/"):
        return
    found.seals += 1
    seal, head = entries[0], Head.parse(manifest.heads["seals"])
    if root_of(event["hash"] for event in events) != seal["root"]:
        yield f"run {seal['run']}: its events do not give the root in its seal"
    index, proof, note = signed_notes.read_proof_file(contents[name.removesuffix(".jsonl") + ".tlog-proof"].decode())
    hashed = merkle.leaf_hash(b"".join(map(erased.digest, lines)))
    if note != manifest.heads["seals"] or not proofs.is_included(hashed, index, head.size, proof, head.root):
        yield f"run {seal['run']}: its record in {name} is not the one in the signed log"
