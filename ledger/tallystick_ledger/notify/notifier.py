"""From the ledger's changes to messages in the outbox. For one thread at a time."""

import json
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify import rules, wording
from tallystick_ledger.notify.notices import Group, Memory
from tallystick_ledger.notify.outbox import Batch, Outbox
from tallystick_ledger.notify.progress import Progress, time_of
from tallystick_ledger.notify.receivers import alertmanager, chat
from tallystick_ledger.notify.rules import Notice
from tallystick_ledger.notify.settings import Settings
from tallystick_ledger.notify.watermarks import Watermarks
from tallystick_ledger.queries import alerts, changes
from tallystick_ledger.queries.alerts import AlertDetails
from tallystick_ledger.queries.changes import Change, Kind
from tallystick_ledger.queries.lineage import LiveGraph
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.database import Store
from tallystick_schemas.patterns import matches

log = logging.getLogger(__name__)


class Notifier:
    def __init__(
        self, store: Store, outbox: Outbox, settings: Settings, marks: Watermarks, *, is_inherited: bool = False
    ) -> None:
        """An outbox that `is_inherited` was last kept by a server whose entries may have had other numbers."""
        self._store, self._outbox, self._settings = store, outbox, settings
        self.progress = Progress(store, outbox, settings, marks, is_inherited)
        self._is_inherited = is_inherited
        self._places = {kind: self.progress.place(kind) for kind in self.progress.kinds}
        self._managers = [name for name, receiver in settings.receivers.items() if receiver.alertmanager]
        self._recipients = {
            name: len(chat.recipients(receiver.apprise))
            for name, receiver in settings.receivers.items()
            if receiver.apprise
        }
        self._refresh_due = 0.0
        self._graph = LiveGraph(store)

    def has_work(self) -> bool:
        with self._outbox.batch() as batch:
            is_owing = any(
                batch.has_waiting(name) or Memory(batch.db).has_news(name) for name in self._settings.receivers
            )
        return is_owing or self._places["alert"] < self._store.last_entry

    def step(self, *, at_once: bool = False) -> float:
        """Read what is new, and enqueue what is due, or with `at_once`, all that there is. Return when to come back."""
        last = self._store.last_entry
        if self._is_inherited:
            self._take_over(last)
        for page in self._pages("alert", last):
            self._hear(page)
        due = self._announce(at_once)
        for page in self._pages("seal", last) if "seal" in self._places else ():
            self._pass_on(page)
        if self._managers and self._outbox.clock() >= self._refresh_due:
            self._refresh_due = self._outbox.clock() + alertmanager.REFRESH_SECONDS
            self._refresh()
        return min(due, self._refresh_due) if self._managers else due

    def _take_over(self, last: int) -> None:
        """The notices say what each receiver knows, so the news is whatever differs from that."""
        with self._outbox.batch() as batch:
            heard = Memory(batch.db).last_changes()
        for page in changes.of_alerts_since(self._store, heard, last):
            self._hear(page)
        self._places["alert"], self._is_inherited = last, False

    def _pages(self, kind: Kind, last: int) -> Iterator[list[Change]]:
        while self._places[kind] < last:
            page, reached = changes.between(self._store, self._places[kind], last, [kind], {})
            if page:
                yield page
            self._places[kind] = reached

    def _hear(self, page: list[Change]) -> None:
        people = alerts.owners(self._store, [change.row for change in page])
        with self._outbox.batch() as batch:
            memory, floors = Memory(batch.db), self.progress.floors(batch, "alert")
            for change, owners in zip(page, people, strict=True):
                row = change.row | owners | {"change": change.place}
                for notice in self._notices(memory, row):
                    memory.change(notice, self._heard(notice, row, floors[notice.receiver]))
            self.progress.advance(batch, page)

    def _notices(self, memory: Memory, row: Row) -> list[Notice]:
        """Whoever was told of an alert hears its end, even if the routes or its owner have changed since."""
        routed = self._settings.receivers_of(row)
        if routed is None and row["state"] == "firing" and row["failures"] == 1:
            log.warning("No route takes the alert %s (%s), so nobody is told.", row["alert"], row["rule"])
        topic = json.dumps([row[key] for key in self._settings.group_by])
        fresh = {name: Notice(name, row["alert"], topic, row) for name in routed or ()}
        known = {notice.receiver: notice for notice in memory.of_alert(row["alert"])}
        for name in known.keys() - self._settings.receivers.keys():
            memory.change(known.pop(name), None)
        return list((fresh | known).values())

    def _heard(self, notice: Notice, row: Row, floor: int) -> Notice | None:
        now, is_history = self._outbox.clock(), time_of(row) <= floor
        if is_history and notice.row is not row and time_of(row) <= time_of(notice.row):
            return notice
        heard = rules.hear(notice, row, now, ends_on_acknowledge=notice.receiver in self._managers)
        return rules.settle(heard) if heard and is_history else heard

    def _announce(self, at_once: bool) -> float:
        with self._outbox.batch() as batch:
            memory = Memory(batch.db)
            groups = [
                (self._due(group), group) for group in memory.groups() if group.receiver in self._settings.receivers
            ]
            now = math.inf if at_once else self._outbox.clock()
            ready = [(group, memory.of_group(group)) for due, group in groups if due <= now]
        if ready:
            details = self._details([notice for group, notices in ready for notice in self._shown(group, notices)])
            with self._outbox.batch() as batch:
                for group, notices in ready:
                    self._tell(batch, group, notices, details)
        return min((due for due, _ in groups if due > now), default=math.inf)

    def _due(self, group: Group) -> float:
        # Alertmanager paces its own messages.
        pace = rules.Pace() if group.receiver in self._managers else group.pace
        return rules.due(group.first, group.latest, pace, self._settings.timing, is_all_clear=group.is_all_clear)

    def _shown(self, group: Group, notices: list[Notice]) -> list[Notice]:
        return notices if group.receiver in self._managers else notices[: wording.ALERTS_IN_A_PAYLOAD]

    def _details(self, notices: list[Notice]) -> dict[tuple[str, int], AlertDetails]:
        rows = {_change(notice): notice.row for notice in notices}
        try:
            found = alerts.brief_all(self._store, list(rows.values()), self._settings.link, self._graph)
        except LedgerError as error:
            log.warning("Alerts are sent without their details, which could not be looked up: %s", error)
            found = [alerts.bare(row, self._settings.link) for row in rows.values()]
        return dict(zip(rows, found, strict=True))

    def _tell(
        self, batch: Batch, group: Group, notices: list[Notice], known: dict[tuple[str, int], AlertDetails]
    ) -> None:
        memory, now, timing = Memory(batch.db), self._outbox.clock(), self._settings.timing
        changed = [(*_change(notice), notice.row["changed"]) for notice in notices]
        key = f"{group.news} {sha256(json.dumps(changed).encode()).hexdigest()}"
        if group.receiver in self._managers:
            notices = self._to_manager(batch, key, notices, known)
        else:
            shown = [known[_change(notice)] for notice in self._shown(group, notices)]
            data = wording.about_alerts(group.news, shown, len(notices))
            if group.receiver in self._recipients:
                notices = self._to_chat(batch, key, group, notices, data)
            else:
                batch.enqueue(group.receiver, key, wording.payload(f"alert.{group.news}", now, data), lane=group.topic)
        for notice in notices:
            memory.change(notice, rules.settle(notice))
        memory.set_pace(group, rules.paced(group.pace, now, timing), now - 2 * timing.interval)

    def _to_chat(self, batch: Batch, key: str, group: Group, notices: list[Notice], data: Row) -> list[Notice]:
        """Each recipient has a copy and a lane of its own. Return the notices with their incidents."""
        notices, incidents = rules.incidents(group.news, notices, Memory(batch.db).of_receiver(group.receiver))
        for place in range(self._recipients[group.receiver]):
            own = data | {"alerts": [], "recipient": place, "incidents": incidents}
            body = wording.payload(f"alert.{group.news}", self._outbox.clock(), own)
            suffix = f" {place}" if place else ""
            batch.enqueue(group.receiver, key + suffix, body, lane=group.topic + suffix)
        return notices

    def _to_manager(
        self, batch: Batch, key: str, notices: list[Notice], known: dict[tuple[str, int], AlertDetails]
    ) -> list[Notice]:
        """Return the notices with the labels that they were sent under."""
        labelled, alerts = [], []
        for notice in notices:
            about = known[_change(notice)]
            labels = notice.labels or alertmanager.labels(about)
            labelled.append(replace(notice, labels=labels))
            alerts.append(alertmanager.alert(about, labels, self._outbox.clock(), is_over=notice.news == "resolved"))
        batch.enqueue(notices[0].receiver, key, json.dumps(alerts).encode(), lane="all")
        return labelled

    def _refresh(self) -> None:
        now = self._outbox.clock()
        for name in self._managers:
            with self._outbox.batch() as batch:
                notices = [] if batch.has_waiting(name) else Memory(batch.db).of_receiver(name)
            # One that is younger has just been sent, or is history whose end may not have been read yet.
            notices = [n for n in notices if n.news is None and now - n.since >= alertmanager.REFRESH_SECONDS / 2]
            if notices:
                known = self._details(notices)
                with self._outbox.batch() as batch:
                    for notice in self._to_manager(batch, f"open {now}", notices, known):
                        Memory(batch.db).change(notice, notice)

    def _pass_on(self, page: list[Change]) -> None:
        link = self._settings.link
        with self._outbox.batch() as batch:
            floors = self.progress.floors(batch, "seal")
            for seal in (change.row for change in page):
                for name, receiver in self._settings.receivers.items():
                    if matches(receiver.seals, seal["job"]) and time_of(seal) > floors[name]:
                        body = wording.payload("run.sealed", self._outbox.clock(), wording.about_seal(seal, link))
                        batch.enqueue(name, f"seal {seal['run']} {seal['root']}", body)
            self.progress.advance(batch, page)


def _change(notice: Notice) -> tuple[str, int]:
    return notice.alert, notice.row["change"]
