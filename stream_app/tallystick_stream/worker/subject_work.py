"""The subject shards of one block, which fold their input together.

Subjects write to each other, so a tick cannot say that all before it is done with. Each such record carries the time of
its first cause, through every hop. Records of different causes are folded apart, or else an old time would be handed on
for as long as new events kept coming.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import cast

from tallystick_stream.fold.messages import Addressed, decode_for_subjects
from tallystick_stream.fold.quarantine import GuardedStage
from tallystick_stream.fold.state import SUBJECT_SPACE, SideBySide, Uncommitted
from tallystick_stream.fold.subjects import JointSubjectStage
from tallystick_stream.kafka.position import Cursor
from tallystick_stream.kafka.records import CAUSE, Output, Sends, Span, cause_of
from tallystick_stream.worker.work import TICK, messages_in

_OF_A_RUN = 2**63
"""In place of a cause, for what the run stage sent."""


class SubjectWork:
    """One shard's part, which is only to line its input up."""

    def __init__(self, output: Output, partition: int) -> None:
        self._output, self._partition = output, partition
        self.waiting: deque[tuple[int, list[Addressed]]] = deque()

    def note_end(self, at: int, end: int, period: int = TICK) -> None:
        """Time reaches this stage as ticks in its input."""

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        """The cursor may be committed only after the `JointWork` has folded."""
        for cause, records in groupby(span.records, cause_of):
            if messages := messages_in(records, decode_for_subjects, self._output, now):
                addressed = [Addressed(self._partition, message) for message in messages]
                self.waiting.append((_OF_A_RUN if cause is None else cause, addressed))
        yield cursor._replace(offset=span.end)


class JointWork:
    """With `delivers`, what one of the shards tells another is folded at once, and is not in the `output`."""

    def __init__(
        self, output: Output, shards: Mapping[int, tuple[SubjectWork, Uncommitted]], count: int, *, delivers: bool
    ) -> None:
        self.output, self.delivers = output, delivers
        self._inputs = [work.waiting for work, _ in shards.values()]
        spaces = {number: SideBySide.prefix(number) + SUBJECT_SPACE for number in shards}
        self._stage: GuardedStage[Sends] = GuardedStage(
            lambda backing: JointSubjectStage(backing, spaces, count, delivers=delivers),
            SideBySide({number: state for number, (_, state) in shards.items()}),
            output.encode,
            spaces.values(),
        )

    def fold(self, ticked: int, now: int) -> None:
        """All that is lined up. `ticked` is the time that every shard had reached before it."""
        while inputs := [waiting for waiting in self._inputs if waiting]:
            cause, batch = min(waiting[0][0] for waiting in inputs), []
            for waiting in inputs:
                while waiting and waiting[0][0] == cause:
                    batch += waiting.popleft()[1]
            self.output.headers = [(CAUSE, b"%d" % (ticked if cause == _OF_A_RUN else cause))]
            self.output.add(*self._stage.fold(batch, now))

    def folded_to(self, partition: int) -> int:
        return cast(JointSubjectStage, self._stage.current).shards[partition].folded_to
