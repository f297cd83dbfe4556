"""The three stages in one process, for a host with a single store and nothing between them."""

from collections.abc import Iterable
from typing import Never

from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.stage import Effects
from tallystick_stream.fold.state import Backing
from tallystick_stream.fold.subjects import SubjectStage


class Pipeline:
    """Give input to `router`, then `fold` it."""

    def __init__(self, backing: Backing, *, meets_run_deadlines: bool = True) -> None:
        self.router = Router()
        self._runs = RunStage(backing, meets_deadlines=meets_run_deadlines)
        self._subjects = SubjectStage(backing)

    def fold(self, then: Iterable[ToRuns] = ()) -> Effects[Never]:
        """Fold what was routed, followed by the host's own messages, such as a tick."""
        messages, strays = self.router.take()
        runs = self._runs.fold([*messages, *then])
        subjects = self._subjects.fold(runs.messages)
        return Effects(strays + runs.entries + subjects.entries, [], runs.changes | subjects.changes)
