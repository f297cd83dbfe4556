"""Stage two, the fold by run: repeats, order, balance within the run, its end and its seal."""

from tallystick_stream.fold.runs.stage import RunStage

__all__ = ["RunStage"]
