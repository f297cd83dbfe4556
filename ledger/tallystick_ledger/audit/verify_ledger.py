"""Holding a ledger's entries against their hashes, their seals, the logs and the last signed heads."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256

from msgspec import Struct, field

from tallystick_ledger.audit import gaps, proofs, removals, signing
from tallystick_ledger.audit.log import MARK_BYTES, NAMES, Leaf, Log, Name, marks_of
from tallystick_ledger.audit.signed_notes import BadNote, Head
from tallystick_ledger.store import entry_lines
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.entry_lines import EntryLines, Sealed
from tallystick_schemas import canonical, merkle
from tallystick_schemas.limits import Invalid

_PROBLEMS_LISTED = 200
_NAMED_IN_A_RUN = 5
_UNNUMBERED = """
    select count(*) from entry."{table}"
    where n is null or n < 1 or n > (select coalesce(max(position), 0) from kept.positions where name = 'entries')
"""


class Verification(Struct):
    events: int = 0
    seals: int = 0
    others: int = 0
    problems: list[str] = field(default_factory=list)
    unlisted: int = 0
    removals: list[str] = field(default_factory=list)
    """What was pruned or redacted, as the journal tells it."""

    def add(self, problems: Iterable[str]) -> None:
        for problem in problems:
            if len(self.problems) < _PROBLEMS_LISTED:
                self.problems.append(problem)
            else:
                self.unlisted += 1


def hash_of(body: str | None) -> str | None:
    try:
        return sha256(canonical.loads((body or "").encode())[1]).hexdigest()
    except Invalid:
        return None


def root_of(hashes: Iterable[str | None]) -> str | None:
    try:
        return merkle.run_root(bytes.fromhex(text or "") for text in hashes)
    except ValueError:
        return None


def verify(store: Store, log: Log, signed: signing.SignedHeads) -> Verification:
    """Entries may be stored meanwhile: only those up to `signed.through` are looked at."""
    source, found = EntryLines(store), Verification()
    found.add(gaps.problems(source, log))
    found.add(removals.problems(source))
    found.removals = removals.told(source)
    trees = {name: _Tree(name, signed.heads.get(name), log.gaps(name)) for name in NAMES}
    for table in source.line:
        if count := source.rows(_UNNUMBERED.format(table=table))[0][0]:
            found.add([f"{count:,} of the {table} entries were added by other means: the ledger never numbered them"])
    reach = source.reach(0, signed.through)
    for start, end in entry_lines.pages(0, signed.through):
        found.add(_events(source, start, end, found))
        seals, journal = list(source.seals(start, end, reach)), list(source.journal_digests(start, end))
        found.add(_seals(source, seals, log.leaves("seals", start, end), signed.through))
        found.add(_journal(source, journal, log.leaves("journal", start, end)))
        trees["seals"].add(merkle.leaf_hash(seal.leaf) for seal in seals)
        trees["journal"].add(digest for _, _, digest in journal)
        found.seals, found.others = found.seals + len(seals), found.others + len(journal)
    found.add(problem for made in trees.values() for problem in made.problems())
    return found


class _Tree:
    """A log made again from the entries, as far as its last signed head. Of the log's file, only the gaps go in."""

    def __init__(self, name: Name, note: str | None, pruned: dict[tuple[int, int], bytes]) -> None:
        self._gaps = {start: (hashed, stop - start) for (start, stop), hashed in pruned.items()}
        self._name, self._note, self._frontier = name, note, proofs.Frontier()
        try:
            self._head = None if note is None else Head.parse(note)
        except BadNote:
            self._head = None
        self._pass_gaps()

    def add(self, hashes: Iterable[bytes]) -> None:
        for hashed in hashes:
            if self._is_short():
                self._frontier.add(hashed)
                self._pass_gaps()

    def _is_short(self) -> bool:
        return self._head is not None and self._frontier.size < self._head.size

    def _pass_gaps(self) -> None:
        while (gap := self._gaps.pop(self._frontier.size, None)) and self._is_short():
            self._frontier.add(*gap)

    def problems(self) -> Iterator[str]:
        made = self._frontier.size, self._frontier.root()
        if self._note is not None and (self._head is None or made != (self._head.size, self._head.root)):
            yield f"the entries no longer give the root that was last signed for the {self._name} log"


def _events(source: EntryLines, start: int, end: int, found: Verification) -> Iterator[str]:
    for table in ("event", "statement"):
        sql = f"""
            select run, type, id, hash, body, run in (select run from entry.redaction) from entry.{table}
            where n > $1 and n <= $2 order by n
        """
        for run, kind, name, stored, body, is_redacted in source.between(sql, start, end):
            found.events += 1
            if stored is None or (not is_redacted and hash_of(body) != stored):
                yield f"{f'run {run}: ' if run else ''}{kind} event {name} was edited: its body does not give its hash"


def _seals(source: EntryLines, seals: list[Sealed], leaves: list[Leaf], through: int) -> Iterator[str]:
    logged = {leaf.n: leaf for leaf in leaves}
    places = {leaf.label: leaf.n for leaf in leaves}
    present = {seal.run for seal in seals}
    for seal in seals:
        leaf = logged.pop(seal.n, None)
        if root_of(seal.hashes.split()) != seal.root:
            yield f"run {seal.run}: its events do not give the root in its seal"
        if leaf is None or leaf.label != seal.run:
            was_moved = places.get(seal.run or "", seal.n) != seal.n
            yield f"run {seal.run}: its seal {'was reordered' if was_moved else 'is not the one in the log here'}"
            logged |= {leaf.n: leaf} if leaf else {}
        elif leaf.hash != merkle.leaf_hash(seal.leaf):
            yield from (f"run {seal.run}: {change}" for change in _changes(source, seal, leaf, through))
    yield from (f"run {leaf.label}: its seal was dropped" for leaf in logged.values() if leaf.label not in present)


def _changes(source: EntryLines, seal: Sealed, leaf: Leaf, through: int) -> Iterator[str]:
    (seal_then, *then), (seal_now, *now) = _split(leaf.marks or bytes(MARK_BYTES)), _split(marks_of(seal.leaf))
    if seal_then != seal_now:
        yield "its seal was edited"
    if then == now:
        if seal_then == seal_now:
            yield "it does not give its leaf in the log"
        return
    names = [
        name
        for table, name in (
            ("event", "type || ' event ' || id"),
            ("check", "'check of ' || measure || ' at ' || checkpoint"),
        )
        for (name,) in source.rows(
            f'select {name} from entry."{table}" where run = $1 and n <= $2 '
            f"and {entry_lines.OF_A_RUN[table]} order by n, id",
            [seal.run, through],
        )
    ]
    if sorted(then) == sorted(now):
        moved = [name for name, old, new in zip(names, then, now, strict=False) if old != new]
        yield from (f"its {name} was reordered" for name in moved[:_NAMED_IN_A_RUN])
        return
    new, gone = Counter(now) - Counter(then), Counter(then) - Counter(now)
    changed = [name for name, mark in zip(names, now, strict=False) if mark in new]
    verb = "edited" if len(now) == len(then) else "edited or added" if gone else "added"
    yield from (f"its {name} was {verb}" for name in changed[:_NAMED_IN_A_RUN])
    if len(now) < len(then):
        place = next(place for place, mark in enumerate(then) if mark in gone)
        where = f"after its {names[place - 1]}" if 0 < place <= len(names) else "at its start"
        yield f"{len(then) - len(now):,} of its {len(then):,} events and checks were dropped, the first {where}"


def _split(marks: bytes) -> list[bytes]:
    return [marks[start : start + MARK_BYTES] for start in range(0, len(marks), MARK_BYTES)]


def _journal(source: EntryLines, digests: list[tuple[int, str, bytes]], leaves: list[Leaf]) -> Iterator[str]:
    logged = {leaf.n: leaf for leaf in leaves}
    places = defaultdict(set)
    for leaf in leaves:
        places[leaf.hash].add(leaf.n)
    for n, table, digest in digests:
        known = logged.pop(n, None)
        if known is None or known.hash != digest:
            verb = "reordered" if places[digest] - {n} else "added" if known is None else "edited"
            yield f"{_describe(source, table, n)} was {verb}"
    yield from (f"{leaf.label} entry {leaf.n} was dropped" for leaf in logged.values())


def _describe(source: EntryLines, table: str, n: int) -> str:
    entry = json.loads(next(source.of(table, n - 1, n))[1])
    names = [f"{key} {entry[key]}" for key in ("type", "alert", "dataset", "run") if key in entry]
    return f"{table} entry {n}" + (f" ({', '.join(names)})" if names else "")
