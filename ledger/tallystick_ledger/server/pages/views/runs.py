"""The list of runs, a run, and a job."""

import json
from collections import defaultdict

from fastapi import APIRouter, Request, Response

from tallystick_ledger.queries import health, listing, lookup, runs
from tallystick_ledger.queries.differences import named
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.drawing import flow
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import NAME, Named, found

router = APIRouter()

_COMPARISONS_SHOWN = 10


@router.get("/runs")
def run_list(request: Request, ledger: Reading, after: str | None = None) -> Response:
    return render(request, "runs.html", page=listing.runs_page(ledger, request.query_params, after))


@router.get(f"/runs/{NAME}")
def run(request: Request, ledger: Reading, name: Named, everything: bool = False) -> Response:
    report = runs.run_report(ledger, found(lookup.run_named(ledger, name), "run", name))
    points = [point | {"place": place, "lines": _lines(point)} for place, point in enumerate(report["checkpoints"])]
    chosen = flow.worth_showing(points)
    frames: dict[str, list[Row]] = defaultdict(list)
    for point in points if everything else chosen:
        frames[point["frame"]].append(point)
    comparisons: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for record in named.of_run(ledger, runs.scope(report, report["seal"])):
        comparisons[record["id"], record["scope"]].append(record)
    shown = list(comparisons.values())[: None if everything else _COMPARISONS_SHOWN]
    return render(
        request,
        "run.html",
        comparisons=shown,
        comparisons_left_out=len(comparisons) - len(shown),
        run=report,
        flow=flow.flow(chosen),
        frames=frames,
        left_out=0 if everything else len(points) - len(chosen),
        failed=[(point, check) for point in points for check in point["checks"] if check["ok"] is False],
        notes={key: json.loads(report[key] or "{}", parse_float=str, parse_int=str) for key in ("params", "info")},
    )


@router.get(f"/jobs/{NAME}")
def job(request: Request, ledger: Reading, name: Named, after: str | None = None) -> Response:
    declared = next(iter(ledger.query("from declared_jobs where job = ?", [name]).records()), {})
    edges = ledger.query("select direction, dataset from lineage where job = ? order by dataset", [name]).rows
    page = listing.runs_page(ledger, {"job": name}, after)
    found(declared or edges or page.items or None, "job", name)
    return render(
        request,
        "job.html",
        job=name,
        declared=declared,
        health=health.standing(ledger, [name]).of_job(name),
        inputs=[dataset for direction, dataset in edges if direction == "input"],
        outputs=[dataset for direction, dataset in edges if direction == "output"],
        alerts=listing.page(ledger, listing.ALERTS, {"job": name, "state": "open"}, limit=5),
        page=page,
    )


def _lines(point: Row) -> list[tuple[str, str | None, Row | None]]:
    """A measure, its figure and a check: one for each check, and for each figure that no check covers."""
    checks: dict[str, list[Row | None]] = {measure: [] for measure in point["measures"]}
    for check in point["checks"]:
        checks.setdefault(check["measure"], []).append(check)
    lines = [(name, point["measures"].get(name), check) for name in checks for check in checks[name] or [None]]
    return lines or [("no measures", None, None)]
