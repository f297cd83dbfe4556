"""A run or an alert, laid out for a person."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

import click

from tallystick_ledger.formatting import cell, table
from tallystick_ledger.queries.lookup import Row
from tallystick_schemas.figures.groups import subject

_CHECKPOINTS_AT_EACH_END = 15
_TROUBLES_SHOWN = 50
_COLOURS = {"balanced": "green", "unbalanced": "red", "unchecked": "yellow", "firing": "red", "resolved": "green"}


def run_lines(run: Row, *, everything: bool) -> Iterator[str]:
    seal = run["seal"]
    yield click.style(f"Run {cell(run['run'])}", bold=True) + (
        f" of {cell(run['job'])}" if run["job"] != run["run"] else ""
    )
    status = [
        run["status"],
        "skipped as current" if run["skipped"] else run["outcome"],
        "incomplete" if run["complete"] is False else None,
    ]
    verdict = run["verdict"] and click.style(run["verdict"], fg=_COLOURS[run["verdict"]], bold=True)
    beyond = sum(c["ok"] is False and c["scope"] != "run" for point in run["checkpoints"] for c in point["checks"])
    if beyond and run["verdict"] != "unbalanced":
        failed = click.style(f"{beyond} of its checks failed against a dataset or a declaration", fg="red", bold=True)
        verdict = f"{run['verdict']} within the run, but {failed}" if run["verdict"] else failed
    elif run["reads_waiting"]:
        verdict = f"{run['verdict']} within the run; its reads are still being checked"
    yield "  status     " + ", ".join(filter(None, [*status, verdict]))
    yield from _facts(run, "partition", "parent", "started", "ended")
    yield from _facts({"error": (run["error"] or "").strip().rpartition("\n")[2] or None}, "error")
    yield from _facts({"missing": ", ".join(seal["missing"]) or None} if seal else {"missing": None}, "missing")
    yield from (f"  info       {cell(key)} = {cell(value)}" for key, value in _info(run).items())
    frames: dict[str, list[Row]] = defaultdict(list)
    for checkpoint in run["checkpoints"]:
        frames[checkpoint["frame"]].append(checkpoint)
    for frame, checkpoints in frames.items():
        yield from ("", click.style(f"Frame {cell(frame)}", bold=True))
        yield from _frame(checkpoints, everything=everything)
    if run["other_spans"]:
        yield from (
            "",
            f"Spans of a stream that are not listed: {run['other_spans']:,}. The view `spans` has their verdicts.",
        )
    elif not frames:
        yield from ("", "It has no checkpoints, so nothing was checked.")
    if run["alerts"]:
        yield from ("", click.style("Alerts", bold=True))
        yield from (f"  {a['alert']}  {a['rule']}, {a['state']}: {cell(a['message'])}" for a in run["alerts"])
    if run["strays"]:
        yield from ("", click.style("Set aside", bold=True))
        yield from (f"  {stray['events']} {stray['kind']}: {cell(stray['reason'])}" for stray in run["strays"])
    if seal:
        yield from ("", f"Sealed {cell(seal['sealed'])} over {seal['events']} events, root {seal['root']}")


def alert_lines(alert: Row, history: list[Row]) -> Iterator[str]:
    state = click.style(alert["state"], fg=_COLOURS.get(alert["state"], "yellow"), bold=True)
    yield click.style(f"Alert {alert['alert']}", bold=True) + f"  {alert['rule']}, {state}"
    yield f"  {cell(alert['message'])}"
    yield ""
    yield from _facts(alert, "job", "run", "dataset", "partition", "frame", "checkpoint", "raised", "resolved")
    yield from _facts({"failures": alert["failures"] if alert["failures"] > 1 else None}, "failures")
    yield from (f"  {label:<10} {cell(text)}" for label, text in _consequences(alert["briefing"]) if text)
    if alert["acknowledged_reason"]:
        yield f"  seen       {cell(alert['acknowledged_reason'])} ({cell(alert['acknowledged_by'] or 'unsigned')})"
    if len(history) > 1:
        yield from ("", click.style("History", bold=True))
        yield from ("  " + line for line in table(list(history[0]), [list(row.values()) for row in history]))
    if alert["needs_acknowledge"]:
        yield from ("", "These rows were lost on the way to an append, so no later append resolves this alert.")
    yield from ("", click.style("Next", bold=True))
    if alert["run"]:
        yield f"  tallystick show {cell(shlex.quote(alert['run']))}"
    if alert["state"] == "firing":
        yield f"  tallystick ack {alert['alert']} --reason '…'"
    if alert["state"] != "resolved":
        yield "  tallystick plan"


def _consequences(briefing: Row) -> Iterator[tuple[str, str | None]]:
    good, below = briefing["last_good_run"], briefing["downstream_jobs"][:10]
    more = briefing["downstream_count"] - len(below)
    yield "last good", good and f"{good['run']}, started {cell(good['started'])}"
    yield "affects", ", ".join(below) + (f" and {more:,} more" if more else "")
    yield "owner", briefing["owner"] or briefing["dataset_owner"]
    yield "runbook", briefing["runbook"]


def _facts(row: Row, *names: str) -> Iterator[str]:
    yield from (f"  {name:<10} {cell(row[name])}" for name in names if row[name] is not None)


def _info(run: Row) -> Row:
    values: Row = json.loads(run["info"] or "{}", parse_float=str)
    return {
        key: text if len(text := cell(value)) < 100 else text[:99] + "…" for key, value in list(values.items())[:12]
    }


def _frame(checkpoints: list[Row], *, everything: bool) -> Iterator[str]:
    ends = {*range(_CHECKPOINTS_AT_EACH_END), *range(len(checkpoints) - _CHECKPOINTS_AT_EACH_END, len(checkpoints))}
    troubled = [i for i, point in enumerate(checkpoints) if any(check["ok"] is not True for check in point["checks"])]
    troubled.sort(key=lambda i: all(check["ok"] is not False for check in checkpoints[i]["checks"]))
    chosen = ends.union(troubled[:_TROUBLES_SHOWN])
    shown = [point for index, point in enumerate(checkpoints) if everything or index in chosen]
    rows = [row for point in shown for row in _checkpoint(point)]
    lines = table(["checkpoint", "measure", "figure", "expected", "difference", "result"], [row for row, _ in rows])
    yield from ("  " + line for line in lines[:2])
    for line, (_, ok) in zip(lines[2:], rows, strict=True):
        yield "  " + (line if ok else click.style(line, fg="yellow" if ok is None else "red"))
    if len(shown) < len(checkpoints):
        yield f"  {len(checkpoints) - len(shown):,} more checkpoints are left out; --all shows them."


def _checkpoint(point: Row) -> Iterator[tuple[list[str | None], bool | None]]:
    """One row for each check, and for each figure that no check covers."""
    name = point["checkpoint"] + (f" (shard {point['shard']})" if point["shard"] else "")
    if point["dataset"]:
        where = point["dataset"] + (f" ({point['partition']})" if point["partition"] else "")
        yield [name, None, None, None, None, f"{point['role']} {where}"], True
        name = None
    by_measure: dict[str, list[Row]] = {measure: [] for measure in point["measures"]}
    for check in (check for check in point["checks"] if check["group"] is None):
        by_measure.setdefault(check["measure"], []).append(check)
    for measure, checks in by_measure.items():
        figure = point["measures"].get(measure)
        if not checks:
            yield [name, measure, figure, None, None, None], True
        for check in checks:
            yield [name, measure, figure, check["expected"], check["difference"], _result(check, figure)], check["ok"]
            name = None
        name = None
    if name:
        yield [name, None, None, None, None, "no measures"], True
    yield from _groups(point)


def _groups(point: Row) -> Iterator[tuple[list[str | None], bool | None]]:
    troubled = [check for check in point["checks"] if check["group"] is not None]
    for check in troubled[:_TROUBLES_SHOWN]:
        figures = check["actual"], check["expected"], check["difference"]
        yield [None, subject(check["measure"], check["group"]), *figures, _result(check, check["actual"])], check["ok"]
    if more := len(troubled[_TROUBLES_SHOWN:]):
        yield [None] * 5 + [f"{more:,} more checks of groups did not pass; the view `checks` has them all"], False
    if passed := point["group_checks_passed"]:
        yield [None] * 5 + [f"{passed:,} {'check' if passed == 1 else 'checks'} of groups passed"], True


def _result(check: Row, figure: str | None) -> str:
    if check["ok"] is None:
        return f"unchecked: {check['reason']}"
    together = ""
    if check["plus"] or check["actual"] != figure:
        together = f", as {check['actual']} with {check['plus'] or 'the other shards'}"
    if check["scope"] == "job" and check["reason"]:
        return f"OUT OF BOUNDS: {check['reason']}"
    if check["ok"] and check["scope"] != "job" and (difference := Decimal(check["difference"] or 0)):
        if check["tolerance"]:
            return f"ok, within {check['tolerance']} of {check['against']}{together}"
        if difference <= -1:  # Rounding allows far less, so only a declared subset passes so.
            return f"ok, a subset of {check['against']}{together}"
    return f"{'ok' if check['ok'] else 'MISMATCH'} against {check['against']}{together}"
