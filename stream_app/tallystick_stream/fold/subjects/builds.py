"""A run as a builder of data: its paths, what its reads took, and the trust that these give each of its writes."""

from msgspec import field
from msgspec.structs import replace

from tallystick_schemas import times
from tallystick_schemas.entries import TrustEntry
from tallystick_stream.fold import trust
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Accepted, Basis, Breach, Node, Paths, ReadChecked, Took
from tallystick_stream.fold.state import Group
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.trust import SOUND, Fault, Trust

_USUAL_REVISIONS = 3
_MOST_REVISIONS = 1_000
"""With wrong clocks, two runs can each seem to have read the other's write. Past this, a read only gets worse."""


class Input(Record, tag="input"):
    """What is known of one read. `took` is None until its dataset has answered."""

    took: Trust | None = None
    fault: Fault | None = None
    unchecked: str | None = None
    revisions: int = 0


class BuildState(Record, tag="build"):
    breaches: list[Fault] = field(default_factory=list)
    accepted: dict[str, str] = field(default_factory=dict)
    told: Trust | None = None
    """The run's own trust, if the ledger has an entry for it."""


class Told(Record, tag="told"):
    """The last word to each write, by its id and partition: its trust, and whether all its reads had been heard."""

    writes: dict[str, tuple[Trust, bool, str | None]]


class Build:
    """One run during one batch."""

    def __init__(self, run: str, group: Group, post: Post) -> None:
        self._run, self._group, self._post = run, group, post
        self._state: BuildState = group.get("h") or BuildState()
        self._is_due = False

    def trace(self, paths: Paths) -> None:
        known: Paths | None = self._group.get("p")
        if known is None or known.revision < paths.revision:
            self._group.put("p", paths)
            self._plan()

    def took(self, took: Took) -> None:
        read = self._input(took.id)
        found = took.trust
        if self._run in found.waits_for:
            found = replace(found, waits_for=tuple(run for run in found.waits_for if run != self._run))
        if read.took is not None and read.revisions > _MOST_REVISIONS:
            found = trust.merged((read.took, found))
        elif read.took is not None and read.revisions > _USUAL_REVISIONS and read.took.is_crowded and found.is_crowded:
            # In a circle of runs, causes that push each other out would go round for ever.
            found = replace(found, causes=trust.bounded({*read.took.causes, *found.causes}))
        if found != read.took:
            read.took, read.revisions = found, read.revisions + 1
            self._save_input(took.id, read, took.at)

    def checked(self, checked: ReadChecked) -> None:
        read = self._input(checked.id)
        read.fault, read.unchecked = checked.fault, checked.unchecked
        self._save_input(checked.id, read, checked.at)

    def breach(self, breach: Breach) -> None:
        self._state.breaches.append(breach.fault)
        self._save_state()

    def accept(self, accepted: Accepted) -> None:
        self._state.accepted[accepted.failure] = accepted.note
        self._save_state()

    def _input(self, read: str) -> Input:
        return self._group.get("i" + read) or Input()

    def _save_input(self, name: str, read: Input, at: int) -> None:
        self._group.put("i" + name, read)
        paths: Paths | None = self._group.get("p")
        if paths is not None and at <= paths.last_read:
            self._plan()

    def _save_state(self) -> None:
        self._group.put("h", self._state)
        self._plan()

    def _plan(self) -> None:
        paths: Paths | None = self._group.get("p")
        if paths is not None and not self._is_due:
            self._is_due = True
            self._post.plan(paths.last_read + 1, self._judge)

    def _judge(self) -> None:
        self._is_due = False
        paths: Paths = self._group.get("p")
        found: list[Trust] = []
        heard: list[bool] = []
        for node in paths.nodes:
            parts, is_heard = self._of_node(node)
            found.append(trust.merged((*parts, *(found[parent] for parent in node.parents))))
            heard.append(is_heard and all(heard[parent] for parent in node.parents))
        of_run = trust.merged(map(self._of_fault, (*paths.faults, *self._state.breaches)))
        self._tell_writes(paths, found, heard, of_run)
        self._tell_ledger(paths, trust.merged((found[-1], of_run)), is_heard=heard[-1])
        if paths.is_sealed and not (self._state.breaches or paths.can_change):
            self._group.clear()

    def _of_node(self, node: Node) -> tuple[list[Trust], bool]:
        parts, is_heard = [node.trust, *map(self._of_fault, node.faults)], True
        for name in (*node.reads, *node.read_checks):
            read = self._input(name)
            is_heard = is_heard and read.took is not None
            if read.took is not None and name in node.reads:
                parts.append(read.took)
            if read.fault is not None:
                parts.append(self._of_fault(read.fault))
            if read.unchecked is not None:
                parts.append(Trust(unchecked=read.unchecked))
        return parts, is_heard

    def _of_fault(self, fault: Fault) -> Trust:
        return fault.trust(self._state.accepted.get(fault.failure))

    def _tell_writes(self, paths: Paths, found: list[Trust], heard: list[bool], of_run: Trust) -> None:
        told: Told = self._group.get("t") or Told({})
        is_open = Trust(waits_for=(self._run,))
        excuse = self._state.accepted.get(paths.failure.failure) if paths.failure else None
        for write in paths.writes:
            parts = [found[write.node], of_run]
            if write.unchecked and not found[write.node].unchecked:
                parts.append(Trust(unchecked=write.unchecked))
            if not heard[write.node] or (write.waits_for == "run" and not paths.is_sealed):
                parts.append(is_open)
            whole = trust.merged(parts)
            word = (replace(whole, waits_for=()) if write.waits_for == "nothing" else whole, heard[write.node], excuse)
            if told.writes.get(key := f"{write.id}\0{write.partition}") != word:
                told.writes[key] = word
                where = (write.dataset, write.partition, self._run, write.id)
                self._post.send(Basis(*where, *word, paths.failure, paths.received))
        if paths.writes:
            self._group.put("t", told)

    def _tell_ledger(self, paths: Paths, found: Trust, *, is_heard: bool) -> None:
        """With no entry, a run's trust is what its seal says: so most runs need none."""
        if paths.failure is not None:
            found = trust.merged((found, self._of_fault(paths.failure)))
        if not (paths.is_sealed and is_heard):
            if not (found.broken or found.tainted or self._state.told):
                return
            found = trust.merged((found, Trust(waits_for=(self._run,))))
        if found != (self._state.told or SOUND):
            self._state.told = found
            self._group.put("h", self._state)
            self._post.entries.append(entry(found, paths.received, run=self._run))


def entry(
    found: Trust,
    received: int,
    *,
    run: str | None = None,
    dataset: str | None = None,
    partition: str | None = None,
    culprits: list[str] | None = None,
) -> TrustEntry:
    level, reason = found.verdict()
    return TrustEntry(
        dataset=dataset,
        partition=partition,
        run=run,
        trust=level,
        reason=reason,
        strict_reason=found.loose,
        unchecked_reason=found.unchecked,
        waits_for=list(found.waits_for),
        alerts=list(dict.fromkeys(cause.alert for cause in found.causes if cause.alert)),
        culprits=culprits or [],
        received=times.spell(received),
    )
