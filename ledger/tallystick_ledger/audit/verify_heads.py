"""What a verifier checks for itself, whoever holds the ledger: signatures, and that a log extends an earlier head."""

from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence

from tallystick_ledger.audit import proofs, signed_notes
from tallystick_ledger.audit.log import NAMES, Name, origin_of
from tallystick_ledger.audit.signed_notes import BadNote, Head, Key

Prover = Callable[[Name, int, int], Sequence[str] | None]
"""The consistency proof of a log from one size to another, in base64. None if it cannot be had."""


def problems(
    origin: str, heads: Mapping[Name, str], keys: Sequence[Key], earlier: Sequence[str], prove: Prover
) -> Iterator[str]:
    for name, note in heads.items():
        try:
            if Head.parse(signed_notes.open_note(note, keys)).origin != origin_of(origin, name):
                yield f"the head of the {name} log is that of another log"
        except BadNote as error:
            yield f"the head of the {name} log {error}"
            return
    names = {origin_of(origin, name): name for name in NAMES}
    for note in dict.fromkeys(earlier):
        old = Head.parse(note)
        if old.origin not in names:
            yield f"an earlier head is of {old.origin}, not {origin}: this is another ledger, or its log was replaced"
        elif problem := _growth(names[old.origin], note, heads, keys, prove):
            yield f"the earlier head of the {names[old.origin]} log at size {old.size:,} {problem}"


def hashes_of(proof: Sequence[str]) -> list[bytes]:
    return [b64decode(text, validate=True) for text in proof]


def _growth(name: Name, note: str, heads: Mapping[Name, str], keys: Sequence[Key], prove: Prover) -> str | None:
    try:
        old = Head.parse(signed_notes.open_note(note, keys))
    except BadNote as error:
        return str(error)
    new = Head.parse(heads[name]) if name in heads else None
    if new is None or new.size < old.size:
        return "is ahead of this one: entries were dropped since, or this is an older copy"
    proof = prove(name, old.size, new.size) if 0 < old.size < new.size else []
    if proof is None:
        return "is too old for this pack to hold a proof from it; verify the ledger itself"
    if not proofs.is_consistent(old.size, old.root, new.size, new.root, hashes_of(proof)):
        return "is not the start of today's log: entries before it were edited, dropped or reordered"
    return None
