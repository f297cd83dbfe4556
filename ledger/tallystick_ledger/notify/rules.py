"""What is news to a receiver, and when to tell it. Pure: the time is an argument."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tallystick_ledger.notify.settings import Timing
from tallystick_ledger.queries.lookup import Row

News = Literal["firing", "resolved"]

_FIRST_GAP_IN_WAITS = 3


@dataclass(frozen=True)
class Notice:
    """How one alert stands with one receiver."""

    receiver: str
    alert: str
    topic: str
    """The group that it is sent with."""
    row: Row
    """The alert's latest change."""
    told: Literal["firing", "acknowledged"] | None = None
    """What the receiver knows of it, if it knows that it is open."""
    news: News | None = None
    since: float = 0
    """When `news` last changed."""
    labels: dict[str, str] | None = None
    """Its identity in Alertmanager, or its incident in a pager, which must not change while it is open."""


class Pace(NamedTuple):
    """A group's messages of one kind: when the last was made, and how many came close together."""

    last: float = 0
    streak: int = 0


def hear(notice: Notice, row: Row, now: float, *, ends_on_acknowledge: bool = False) -> Notice | None:
    """Take in a change. None means that there is nothing to tell or to remember."""
    told, state = notice.told, row["state"]
    news: News | None = None
    if state == "firing":
        news = None if told == "firing" else "firing"
    elif told is None:
        return None
    elif state == "resolved" or ends_on_acknowledge:
        news = "resolved"
    else:
        told = "acknowledged"
    return replace(notice, row=row, told=told, news=news, since=notice.since if news == notice.news else now)


def settle(notice: Notice) -> Notice | None:
    """The receiver has heard of the latest change, from this process or from the one whose work it replays."""
    state = notice.row["state"]
    is_over = state == "resolved" or notice.news == "resolved"
    return None if is_over else replace(notice, told=state, news=None)


def incidents(news: News, notices: list[Notice], known: list[Notice]) -> tuple[list[Notice], list[str]]:
    """Alerts that fire in one message share an incident, which closes with the last of them.

    Return the notices with their incidents, and the incidents that this message opens or closes.
    """
    if news == "firing":
        notices = [replace(notice, labels=notice.labels or {"incident": notices[0].alert}) for notice in notices]
        return notices, sorted(set(map(_incident, notices)))
    ending = {notice.alert for notice in notices}
    still_open = {_incident(notice) for notice in known if notice.told and notice.alert not in ending}
    return notices, sorted(set(map(_incident, notices)) - still_open)


def _incident(notice: Notice) -> str:
    return (notice.labels or {}).get("incident", notice.alert)


def due(first: float, latest: float, pace: Pace, timing: Timing, *, is_all_clear: bool = False) -> float:
    """When a group's news goes: once it has been quiet, and ever less often while a storm lasts."""
    quiet = min(latest + timing.wait, first + max(timing.longest_wait, timing.wait))
    if is_all_clear or not pace.streak:
        return quiet
    gap = _FIRST_GAP_IN_WAITS * max(timing.wait, 1) * 2.0 ** min(pace.streak - 1, 30)
    return max(quiet, pace.last + min(gap, timing.interval))


def paced(pace: Pace, now: float, timing: Timing) -> Pace:
    """After a message."""
    return Pace(now, pace.streak + 1 if now - pace.last < 2 * timing.interval else 1)
