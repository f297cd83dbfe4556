"""One checkpoint over data that is read a chunk at a time."""

from collections.abc import Sequence
from typing import Self, TypeVar

from tallystick.engines import engine_of_frame
from tallystick.errors import MeasureError
from tallystick.measuring.catalog import of_no_rows
from tallystick.measuring.groups import in_groups
from tallystick.measuring.keys import Key, settled
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Reading, Results, take
from tallystick.recording.checkpoints import Checkpoint, measure_what_it_names
from tallystick.tracking.tracked import untrack

F = TypeVar("F")


class Chunks:
    """Add each chunk. The checkpoint is sent when the `with` block ends without an error, or at `finish`."""

    def __init__(self, checkpoint: Checkpoint, measures: Sequence[Measure], key: Key | None = None) -> None:
        self.checkpoint = checkpoint
        self._measures = measures
        self._key = key
        self._results: Results = {}

    def add(self, chunk: F) -> F:
        """Measure the chunk now, and return it."""
        if not self.checkpoint.pending:
            raise ValueError(f"Checkpoint {self.checkpoint.name!r} was already sent, so no chunk can be added to it.")
        frame = untrack(chunk)
        scan = engine_of_frame(frame).scan(frame)
        scan.is_part = True
        results = take(scan, in_groups(settled(scan, self._measures, self._key, insists=True), self.checkpoint._by))
        with self.checkpoint._book.lock:
            if self._results and self._results.keys() != results.keys():
                raise MeasureError("fingerprint(*) needs the same columns in every chunk. Name them.")
            self._results = (
                {name: self._results[name].plus(r) for name, r in results.items()} if self._results else results
            )
        return chunk

    def finish(self) -> Checkpoint:
        results = self._results or {
            measure.name: of_no_rows(measure) for measure in settled(None, self._measures, self._key)
        }
        measure_what_it_names(self.checkpoint)
        self.checkpoint._book.settle(self.checkpoint, Reading.of(dict(results))._replace(by=tuple(self.checkpoint._by)))
        return self.checkpoint

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.finish()

    def _as_reference(self) -> list[Checkpoint]:
        return [self.checkpoint]
