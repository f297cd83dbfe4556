"""Alertmanager's API v2. It keeps alerts in memory only, so the open ones are sent again and again."""

import json
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from tallystick_ledger.notify import wording
from tallystick_ledger.notify.outbox import Message, Refused, http
from tallystick_ledger.queries.alerts import AlertDetails

REFRESH_SECONDS = 60

# Left to itself, Alertmanager resolves an alert after 5 minutes, and an outage of ours would look like a recovery.
_LEASE_SECONDS = 86_400
_PATH = "/api/v2/alerts"
_LABELS = ("alert", "rule", "job", "dataset", "partition", "frame", "checkpoint", "owner")


def labels(briefing: AlertDetails) -> dict[str, str]:
    return _given({"alertname": briefing.rule, "source": "tallystick"} | {k: getattr(briefing, k) for k in _LABELS})


def alert(briefing: AlertDetails, identity: dict[str, str], now: float, *, is_over: bool) -> dict[str, Any]:
    figure = briefing.figures[0].model_dump() if briefing.figures else {}
    annotations = figure | {
        "summary": briefing.message,
        "description": wording.text("resolved" if briefing.state == "resolved" else "firing", [briefing], 1),
        "state": briefing.state,
        "run": briefing.run,
        "last_good_run": briefing.last_good_run and briefing.last_good_run.run,
        "downstream_jobs": ", ".join(briefing.downstream_jobs),
        "runbook_url": briefing.runbook,
        "command": briefing.command,
    }
    moment = wording.instant(now)
    return _given(
        {
            "labels": identity,
            "annotations": _given(annotations),
            "startsAt": min(briefing.raised, moment),
            "endsAt": moment if is_over else None,
            "generatorURL": briefing.link,
        }
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


class Alertmanager:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
        self._headers = headers

    def __call__(self, message: Message) -> None:
        alerts, now = json.loads(message.body), time.time()
        answer = self._post([{"endsAt": wording.instant(now + _LEASE_SECONDS)} | alert for alert in alerts])
        if answer.date is None:
            return
        # Of two ends it keeps the later, which is the lease, unless the new one is past by its own clock.
        its_now = wording.instant(answer.date)
        if ahead := [alert for alert in alerts if _is_over(alert) and alert["endsAt"] > its_now]:
            self._post([alert | {"startsAt": min(alert["startsAt"], its_now), "endsAt": its_now} for alert in ahead])

    def _post(self, alerts: list[dict[str, Any]]) -> http.Answer:
        answer = http.request(self._url, json.dumps(alerts).encode(), self._headers)
        if answer.status in (400, 422):  # It has kept the alerts that it could, and would refuse the rest again.
            raise Refused(f"it answered {answer.status} {answer.body[:200].decode(errors='replace')!r}")
        answer.check()
        return answer


def _is_over(alert: dict[str, Any]) -> bool:
    """The test message has an end too, while it fires."""
    return "endsAt" in alert and alert["annotations"].get("state") != "firing"
