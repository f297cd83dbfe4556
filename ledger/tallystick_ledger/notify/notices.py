"""What each receiver has been told. It lives in the outbox's file, so that it changes together with the messages."""

import json
import sqlite3
from typing import Any, NamedTuple

from tallystick_ledger.notify.rules import News, Notice, Pace

TABLES = (
    """create table if not exists notices (
        receiver text, alert text, topic text not null, row text not null, told text, news text, since real not null,
        labels text, primary key (alert, receiver)
    )""",
    "create index if not exists by_topic on notices (receiver, topic, news)",
    "create index if not exists with_news on notices (receiver, topic, news, since) where news is not null",
    """create table if not exists paces (
        receiver text, topic text, news text, last real, streak integer, primary key (receiver, topic, news)
    )""",
)
_GROUPS = """
    select receiver, topic, news, first, latest, coalesce(last, 0), coalesce(streak, 0), not exists (
        select 1 from notices n where (n.receiver, n.topic) = (g.receiver, g.topic) and n.news is not 'resolved'
    )
    from (
        select receiver, topic, news, min(since) as first, max(since) as latest
        from notices where news is not null group by receiver, topic, news
    ) g left join paces using (receiver, topic, news)
    order by first
"""


class Group(NamedTuple):
    """The notices that would make one message."""

    receiver: str
    topic: str
    news: News
    first: float
    latest: float
    pace: Pace
    is_all_clear: bool


class Memory:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def prepare(self) -> None:
        for statement in TABLES:
            self._db.execute(statement)

    def of_alert(self, alert: str) -> list[Notice]:
        return self._select("alert = ?", alert)

    def last_changes(self) -> dict[str, str]:
        """For each alert that someone knows of, or is about to, the time of the change that was last heard."""
        return dict(self._db.execute("select alert, min(json_extract(row, '$.changed')) from notices group by alert"))

    def of_receiver(self, receiver: str) -> list[Notice]:
        return self._select("receiver = ?", receiver)

    def of_group(self, group: Group) -> list[Notice]:
        return self._select("(receiver, topic, news) = (?, ?, ?)", group.receiver, group.topic, group.news)

    def has_news(self, receiver: str) -> bool:
        found = self._db.execute("select 1 from notices where receiver = ? and news is not null", (receiver,))
        return found.fetchone() is not None

    def groups(self) -> list[Group]:
        return [
            Group(receiver, topic, news, first, latest, Pace(last, streak), bool(is_all_clear))
            for receiver, topic, news, first, latest, last, streak, is_all_clear in self._db.execute(_GROUPS)
        ]

    def change(self, old: Notice, new: Notice | None) -> None:
        if new is None:
            self._db.execute("delete from notices where (alert, receiver) = (?, ?)", (old.alert, old.receiver))
            return
        self._db.execute(
            "replace into notices values (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                new.receiver,
                new.alert,
                new.topic,
                json.dumps(new.row),
                new.told,
                new.news,
                new.since,
                json.dumps(new.labels),
            ),
        )

    def set_pace(self, group: Group, pace: Pace, forget_before: float) -> None:
        self._db.execute("delete from paces where last < ?", (forget_before,))
        self._db.execute("replace into paces values (?, ?, ?, ?, ?)", (group.receiver, group.topic, group.news, *pace))

    def _select(self, where: str, *params: Any) -> list[Notice]:
        rows = self._db.execute(
            f"select * from notices where {where} order by since, json_extract(row, '$.change')", params
        )
        return [
            Notice(receiver, alert, topic, json.loads(row), told, news, since, json.loads(labels))
            for receiver, alert, topic, row, told, news, since, labels in rows
        ]
