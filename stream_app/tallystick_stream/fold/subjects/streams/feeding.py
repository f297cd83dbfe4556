"""What a dataset knows of the streams that feed it: when it lacked their rows. Stored: add fields only at the end."""

from collections.abc import Iterator

from msgspec import field
from msgspec.structs import replace

from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Fed
from tallystick_stream.fold.subjects.versions import FOR_EVER
from tallystick_stream.fold.trust import Trust

_SPELLS_KEPT = 256


class Spell(Record):
    """A time during which one lane gave it this trust."""

    lane: tuple[str, str, str]
    trust: Trust
    since: int
    until: int = FOR_EVER


class Feeds(Record):
    datasets: list[str] = field(default_factory=list)
    spells: list[Spell] = field(default_factory=list)

    def note(self, fed: Fed) -> int | None:
        """A repair ends a spell, and leaves tainted what was built meanwhile. Accepting the loss clears that too.

        Return the time from which reads took something else than they were told.
        """
        if fed.stream not in self.datasets:
            self.datasets.append(fed.stream)
        lane = fed.stream, fed.job, fed.lane
        found = replace(fed.trust, causes=tuple(cause._replace(dataset=fed.dataset) for cause in fed.trust.causes))
        current = next((one for one in self.spells if one.lane == lane and one.until == FOR_EVER), None)
        is_accepted = current is not None and found.accepted not in (None, current.trust.accepted)
        if current is not None and current.trust.broken and (found.broken or is_accepted):
            current.trust = found
            return current.since
        if current is not None:
            current.until = fed.at
        if found.spreads:
            self.spells.append(Spell(lane, found, fed.since if found.broken else fed.at))
        if len(self.spells) > _SPELLS_KEPT:
            self.spells.remove(min(self.spells, key=lambda one: one.until))
        return fed.since if found.broken else fed.at if current else None

    def during(self, since: int, until: int) -> Iterator[Trust]:
        return (one.trust for one in self.spells if one.since <= until and since < one.until)
