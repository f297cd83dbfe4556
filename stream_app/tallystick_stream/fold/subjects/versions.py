"""What is stored of one partition: its versions, their contents and its reads. Add fields only at the end."""

from typing import Literal

from msgspec import Struct, field

from tallystick_schemas.entries import Outcome, ReadResult, VersionState
from tallystick_schemas.figures.measures import Figures
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Finding, Read, Write
from tallystick_stream.fold.trust import Fault, Trust

FOR_EVER = 2**62


class Content(Struct, array_like=True, frozen=True, gc=False):
    figures: Figures | None = None
    """None before the first version."""
    known: bool = False
    """False while `figures` holds only what was appended to rows that nobody measured."""
    epoch: int = 0
    """The serial of the overwrite that it grew from."""

    @property
    def total(self) -> Figures | None:
        return self.figures if self.known else None


NOTHING = Content()


class Version(Record, tag="version", omit_defaults=True):
    serial: int
    use: Write | Read
    fate: Literal["seen", "happened", "void", "retracted"] | None = None
    """`seen`: a read matched it while its run was open. `happened`, `void`: a read settled it after a failure."""
    fate_at: int = 0
    before: Content = NOTHING
    content: Content = NOTHING
    same_label: list[int] = field(default_factory=list)
    """Earlier appends that this one replaces."""
    replaced_at: int | None = None
    superseded: bool = False
    adjustments: list[int] = field(default_factory=list)
    """Of an opening balance: appends under way at the time, which it missed or had counted already."""
    told: tuple[VersionState, Figures | None] | None = None
    compared: bytes | None = None
    """A digest of the sketches last compared for it, so that the same records are not put out twice."""
    basis: Trust | None = None
    """What its path gives it. None if it is from before paths were recorded."""
    is_traced: bool = False
    """Every read on its path has been heard of."""
    run_failure: Fault | None = None
    excuse: str | None = None
    """Who accepted the failure of its run, and why."""
    tests: list[tuple[Fault, str | None]] = field(default_factory=list)
    """The assertions of other runs that it failed, each with its acceptance."""
    waiver: tuple[Trust, str] | None = None
    """What stood against it when someone accepted it as it is."""
    held: list[tuple[str, str, bool]] = field(default_factory=list)
    """The alerts and failures that have been told of it, and whether each damages it or only taints it."""
    is_troubled: bool = False

    @property
    def counts(self) -> bool:
        return self.fate != "void" and self.fate != "retracted"

    @property
    def is_append(self) -> bool:
        return isinstance(self.use, Write) and self.use.appends

    @property
    def deletes(self) -> bool:
        return isinstance(self.use, Write) and self.use.change == "deletes"

    @property
    def lacks(self) -> bool:
        return isinstance(self.use, Write) and self.use.change == "lacks"

    def can_repeat(self, other: "Version") -> bool:
        """With the same label, it is a retry of the other. The delete and the append of an upsert may share one."""
        return other.is_append and (self.deletes, self.lacks) == (other.deletes, other.lacks)

    @property
    def is_streaming(self) -> bool:
        return self.outcome is None and self.basis is not None and not self.basis.waits_for

    @property
    def is_overwrite(self) -> bool:
        return isinstance(self.use, Write) and not self.use.appends

    @property
    def outcome(self) -> Outcome | None:
        return self.use.outcome if isinstance(self.use, Write) else "succeeded"

    @property
    def ended(self) -> int:
        use = self.use
        return use.at if isinstance(use, Read) else FOR_EVER if use.ended is None else use.ended

    @property
    def doubt_until(self) -> int:
        """A run that started before this time may have read the content with this version or without it."""
        if self.fate is not None and self.fate != "seen":
            return self.fate_at
        if self.outcome == "succeeded":
            return -FOR_EVER if isinstance(self.use, Read) else self.ended
        return FOR_EVER if self.replaced_at is None else self.replaced_at

    @property
    def state(self) -> VersionState:
        if self.fate == "void" or self.fate == "retracted":
            return self.fate
        if isinstance(self.use, Read):
            return "observed"
        if self.replaced_at is not None:
            return "replaced"
        if self.outcome == "succeeded" or self.fate == "happened":
            return "committed"
        return "superseded" if self.superseded else "pending" if self.outcome is None else "suspect"


class Reading(Record, tag="reading"):
    serial: int
    read: Read
    judgement: int = 0
    told: bytes = b""
    """A digest of the last judgement, so that an unchanged one is not repeated."""
    result: ReadResult | None = None
    failure: Finding | None = None
    unused: bool = False
    opened: int | None = None
    """The serial of the version that this read made."""
    taker: int | None = None
    is_objected_to: bool = False
    """Its run has been told that its check failed, or could not be made."""


class Dispute(Record):
    """A full read that disagrees with the content that was current at the time `of`."""

    reading: int
    fault: Fault
    at: int
    of: int
    version: int | None
    differed: list[str]
    accepted: str | None = None


class Serials(Record, tag="serials"):
    serials: list[int]


class PartitionState(Record, tag="partition"):
    serial: int = 0
    versions: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    base: Content = NOTHING
    floor: int | None = None
    """The time of the last version to leave the window."""
    overwritten: int = -FOR_EVER
    """The time of the last overwrite or opening balance to leave the window."""
    current: Content = NOTHING
    first_write: int = FOR_EVER
    suspects: list[int] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    read_times: list[int] = field(default_factory=list)
    revisable_reads: list[int] = field(default_factory=list)
    """Those whose judgement later news could change."""
    waiting_reads: list[int] = field(default_factory=list)
    """Those that look wrong, and wait for what else had been received by then."""
    base_trust: Trust | None = None
    base_culprits: list[str] = field(default_factory=list)
    exact_from: int = -FOR_EVER
    """Before this time, the window and the base do not tell what the content was made of."""
    last_overwrite: int = -FOR_EVER
    """The time of the last one to leave the window."""
    last_retraction: int = -FOR_EVER
    troubled: int = 0
    """How many versions, past ones too, change the trust of what is built from them."""
    troubled_until: int | None = None
    damaged: set[int] = field(default_factory=set)
    """The versions with a failure behind them that are in the content, or could come back into it."""
    disputes: list[Dispute] = field(default_factory=list)
    agreed: dict[str, int] = field(default_factory=dict)
    """When a full read last agreed, by measure."""
    told: tuple[Trust, list[str]] | None = None
    is_listed: bool = False
    pruned: list[int] = field(default_factory=list)
    """The versions of pruned runs that could not go yet."""
    expected: list[str] = field(default_factory=list)
    """The open runs with a write here that has not been handed on yet."""
