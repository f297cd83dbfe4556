"""Every stored format, and the upgrades that lead from its first version to today's.

To raise a format, add an `Upgrade` to the end of its list. A file runs the `sql` of each upgrade that it lacks in one
transaction, and is stamped last. A record goes through `record` as it is read, so history is never rewritten.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class NewerFormat(Exception):
    """A later release wrote it."""


class Upgrade(NamedTuple):
    """From one version to the next. Mere additions need only `change`, which keeps older releases out."""

    change: str
    sql: Sequence[str] = ()
    record: Callable[[Any], Any] | None = None
    """From a record as plain lists and dictionaries to its next form. It leaves alone the kinds that it is not for."""


class Format(NamedTuple):
    name: str
    upgrades: list[Upgrade]

    @property
    def current(self) -> int:
        return len(self.upgrades) + 1

    def check(self, found: int, holder: object, refusal: type[Exception] = NewerFormat) -> None:
        if found > self.current:
            raise refusal(
                f"{holder} has {self.name} format {found}, and this release reads up to {self.current}. "
                "Nothing was changed. Upgrade Tallystick here."
            )

    def statements(self, found: int) -> list[str]:
        return [statement for upgrade in self.upgrades[found - 1 :] for statement in upgrade.sql]

    def upgraded(self, record: Any, found: int) -> Any:
        for upgrade in self.upgrades[found - 1 :]:
            if upgrade.record is not None:
                record = upgrade.record(record)
        return record


ENTRY = Format("entry", [Upgrade("trust, and the failures of alerts")])
"""A record is the entry's JSON object."""

MESSAGE = Format("message", [Upgrade("paths, and messages between subjects")])
"""Between the stages, on Kafka. A record is a list that starts with the message's tag."""

STATE = Format("state", [Upgrade("the trust of versions, and failures apart from their alerts")])
"""The fold's, in SQLite and on Kafka. A record is a list that starts with the value's tag.

Values carry no version, so give one that changes shape a new tag. The old tag then fails to decode, and is upgraded.
"""

LEDGER = Format("ledger", [Upgrade("trust, and the failures of alerts")])
"""The DuckDB file. New tables, columns and views are made before `sql` runs, and need none.

A value that the audit log has hashed must never change, and a new column of an old row must stay null.
"""

_GAPS = "create table gaps (log text, start integer, stop integer, hash blob, primary key (log, start)) without rowid"
LOG = Format("log", [Upgrade("the roots of pruned leaves", [_GAPS])])
OUTBOX = Format("outbox", [])
SPOOL = Format("spool", [])
LAYOUT = Format("layout", [])
SERVERS = Format("servers", [])
"""The servers' topic, as the holder's claim stamps it. It holds the rows of outboxes, so raise it with OUTBOX."""

PACK = Format("pack", [])
SIGN_OUTS = Format("sign-outs", [])
EXPORT = Format("export", [])
OVERRIDES = Format("overrides", [])
DECLARATIONS = Format("declarations", [])
WORKFLOW = Format("workflow", [])
