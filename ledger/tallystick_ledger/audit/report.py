"""The report in a pack. It is made from the pack's own entries, so it says nothing that they do not."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import jinja2

from tallystick_ledger.audit.scope import Chosen, Runs, Subject
from tallystick_ledger.audit.signing import SignedHeads
from tallystick_ledger.formatting import RULES, cell, counted, figure, signed, tone

Entry = dict[str, Any]


def render(
    subject: Subject, chosen: Chosen, runs: Runs, entries: list[Entry], logs: SignedHeads, made: str, key: str
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    for function in (figure, signed, counted, tone, cell):
        environment.filters[function.__name__] = function
    facts = _facts(subject, runs, entries)
    return environment.get_template("report.html").render(
        subject=subject, chosen=chosen, logs=logs, made=made, key=key, RULES=RULES, **facts
    )


def _facts(subject: Subject, runs: Runs, entries: list[Entry]) -> dict[str, Any]:
    kinds: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        kinds[entry["entry"] if "run" in entry or entry["entry"] != "event" else entry["type"]].append(entry)
    reads = _latest(kinds["read"], "run", "id", "dataset", "received")
    judgements = {(read["run"], read["id"], read["received"]): read["judgement"] for read in reads}
    checks = [
        check
        for check in kinds["check"]
        if check.get("judgement", 0) >= judgements.get((check["run"], check["id"], check["received"]), 0)
        or check["scope"] != "dataset"
    ]
    versions = _latest(kinds["version"], "dataset", "partition", "serial", "received")
    versions = sorted((version for version in versions if version["state"] != "withdrawn"), key=lambda v: v["time"])
    alerts = _latest(kinds["alert"], "alert", "raised")
    records = _records(runs, kinds, checks, versions)
    return {
        "records": records,
        "contents": _contents(subject, kinds["trust"], versions),
        "attempts": [records[run] for run in runs.attempts if run in records],
        "upstream": sorted((records[run] for run in runs.upstream if run in records), key=lambda r: r["started"]),
        "versions": [version for version in versions if version["dataset"] == subject.dataset],
        "readers": [read for read in reads if read["dataset"] == subject.dataset],
        "passed": sum(check.get("ok") is True for check in checks),
        "failed": [check for check in checks if check.get("ok") is False],
        "unchecked": [check for check in checks if "ok" not in check],
        "uncompared": [read for read in reads if read["result"] in ("opening", "not_compared")],
        "unvouched": [
            r for r in records.values() if r.get("verdict", "unchecked") == "unchecked" or not r.get("complete")
        ],
        "tolerated": [c for c in checks if "tolerance" in c or (c.get("ok") and c.get("difference", "0") != "0")],
        "alerts": alerts,
        "open_alerts": sum(alert["state"] == "firing" for alert in alerts),
        "suspects": sum(version["state"] == "suspect" for version in versions),
        "acknowledgements": _statements(kinds["acknowledge"]),
        "retractions": _statements(kinds["retract"]),
        "strays": kinds["stray"],
    }


def _contents(subject: Subject, trusts: list[Entry], versions: list[Entry]) -> list[Entry]:
    """The trust of each partition, as it stood when the pack was made. Format 1 recorded none."""
    standing = [v for v in versions if v["dataset"] == subject.dataset and v["state"] not in ("void", "retracted")]
    found = {v.get("partition"): {"trust": "unchecked", "reason": "no trust is recorded for it"} for v in standing}
    for told in _latest((entry for entry in trusts if "dataset" in entry), "partition"):
        if told.get("partition") in found or told["trust"] in ("broken", "tainted"):
            found[told.get("partition")] = told
    return [found[name] | {"partition": name} for name in sorted(found, key=lambda name: name or "")]


def _records(runs: Runs, kinds: dict[str, list[Entry]], checks: list[Entry], versions: list[Entry]) -> dict[str, Entry]:
    numbers = {run: number for number, run in enumerate([*runs.attempts, *runs.upstream], start=1)}
    records: dict[str, Entry] = {
        summary["run"]: summary | {"number": numbers[summary["run"]], "points": [], "checks": [], "wrote": []}
        for summary in kinds["progress"] + kinds["seal"]
    }
    points = [event for event in kinds["event"] if event["type"] == "checkpoint"]
    writes = [version for version in versions if version["role"] != "reads"]
    for name, found in (("points", points), ("checks", checks), ("wrote", writes)):
        for entry in found:
            if entry["run"] in records:
                records[entry["run"]][name].append(entry)
    for record in records.values():
        record["results"] = Counter(check.get("ok") for check in record["checks"])
    return dict(sorted(records.items(), key=lambda item: item[1]["number"]))


def _latest(entries: Iterable[Entry], *identity: str) -> list[Entry]:
    return list({tuple(map(entry.get, identity)): entry for entry in entries}.values())


def _statements(events: Iterable[Entry]) -> list[Entry]:
    return [event | {"says": json.loads(event["body"])} for event in events]
