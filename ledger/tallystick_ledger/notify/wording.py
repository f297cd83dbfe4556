"""A group of alerts as a title and a text, and as the JSON that webhooks get."""

import json
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from tallystick_ledger.formatting import printable
from tallystick_ledger.notify.rules import News
from tallystick_ledger.queries.alerts import AlertDetails
from tallystick_ledger.queries.lookup import Row

PAYLOAD_FORMAT = 1
ALERTS_IN_A_PAYLOAD = 500

_OTHERS_SHOWN = 5
_LINE_CHARACTERS = 600
_TITLE_CHARACTERS = 200


def payload(kind: str, now: float, data: dict[str, Any]) -> bytes:
    return json.dumps({"format": PAYLOAD_FORMAT, "type": kind, "timestamp": instant(now), "data": data}).encode()


def instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def about_alerts(news: News, briefings: Sequence[AlertDetails], count: int) -> dict[str, Any]:
    """`count` may be more than there are briefings."""
    return {
        "title": title(news, briefings, count),
        "text": text(news, briefings, count),
        "count": count,
        "alerts": [briefing.model_dump() for briefing in briefings],
    }


def about_seal(seal: Row, link: str | None) -> Row:
    return seal | {"link": link and f"{link.rstrip('/')}/runs/{quote(seal['run'], safe='')}"}


def title(news: News, briefings: Sequence[AlertDetails], count: int) -> str:
    rules = list(dict.fromkeys(briefing.rule for briefing in briefings))
    subjects = list(dict.fromkeys(briefing.job or briefing.dataset for briefing in briefings))
    what = rules[0] if count == 1 else f"{count:,} alerts ({', '.join(rules)})"
    where = subjects[0] if len(subjects) == 1 else f"{len(subjects):,} jobs"
    partition = f" ({briefings[0].partition})" if count == 1 and briefings[0].partition else ""
    return _line(f"{news.upper()}: {what} in {where}{partition}", _TITLE_CHARACTERS)


def text(news: News, briefings: Sequence[AlertDetails], count: int) -> str:
    """The first alert in full, and a line for each of the next few."""
    first, *others = briefings
    lines = [("Was: " if news == "resolved" else "") + first.message, ""]
    lines += [f"{label}: {fact}" for label, fact in first.facts()]
    if others:
        lines += ["", f"And {count - 1:,} more:"]
        lines += [f"- {_place(other, first)}: {other.message}" for other in others[:_OTHERS_SHOWN]]
    if count - 1 > _OTHERS_SHOWN:
        lines.append(f"All of them: {_listing(news, briefings, count)}")
    return "\n".join(_line(line, _LINE_CHARACTERS) for line in lines)


def _listing(news: News, briefings: Sequence[AlertDetails], count: int) -> str:
    job, *others = {briefing.job for briefing in briefings}
    words = ["tallystick", "alerts", *(["--all"] if news == "resolved" else [])]
    words += ["--job", job] if job and not others else []
    return shlex.join([*words, "--limit", str(count)])


def _place(alert: AlertDetails, first: AlertDetails) -> str:
    differing = [getattr(alert, key) for key in ("job", "rule") if getattr(alert, key) != getattr(first, key)]
    return ", ".join(filter(None, [*differing, alert.partition])) or alert.alert


def _line(line: str, most: int) -> str:
    """A name with a line break in it must not pass for a line of ours."""
    line = printable(line)
    return line if len(line) <= most else line[: most - 1] + "…"
