"""Stage three, the fold by subject: a dataset's versions, its readers against its writers, and all alerts."""

from tallystick_stream.fold.subjects.stage import JointSubjectStage, SubjectStage

__all__ = ["JointSubjectStage", "SubjectStage"]
