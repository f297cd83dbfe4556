"""The list of runs, and a run."""

import json
from collections import defaultdict

from fastapi import APIRouter, Request, Response

from tallystick_ledger.queries import gate, lookup, run_lists, runs, standing
from tallystick_ledger.queries.differences import named
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.drawing import differences, flow
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import NAME, Named, found

router = APIRouter()

_COMPARISONS_SHOWN = 10
_IS_A_JOB = "from (select job from runs union all select job from declared_jobs) where job = ? limit 1"


@router.get("/runs")
def run_list(request: Request, ledger: Reading, after: str | None = None) -> Response:
    given = dict(request.query_params)
    # A link names a job whole, and must not bring in others. What someone types may be any part of a name.
    if "job" in given and not ledger.query(_IS_A_JOB, [given["job"]]).rows:
        given["in_job"] = given.pop("job")
    given["in_partition"] = given.pop("partition", "")
    return render(request, "runs.html", page=run_lists.page(ledger, given, after))


@router.get(f"/runs/{NAME}")
def run(request: Request, ledger: Reading, name: Named, everything: bool = False) -> Response:
    report = runs.run_report(ledger, found(lookup.run_named(ledger, name), "run", name))
    family = standing.with_trust(ledger, gate.family_of(ledger, report))
    family.sort(key=lambda one: standing.WORST_FIRST.index(one["trust"]))
    # As at the gate, a run is no better than those inside it, and one that only wraps them is as good.
    wrappers = {one["parent"] for one in family}
    worst = next((one for one in family if one["trust"] != "unchecked" or one["run"] not in wrappers), family[0])
    trust = "pending" if report["reads_waiting"] and worst["trust"] == "sound" else worst["trust"]
    notes = {key: json.loads(report[key] or "{}", parse_float=str, parse_int=str) for key in ("params", "info")}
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
        flow=flow.flow(chosen, is_sound=trust == "sound"),
        frames=frames,
        left_out=0 if everything else len(points) - len(chosen),
        failed=[(point, check) for point in points for check in point["checks"] if check["ok"] is False],
        notes=notes,
        trust=trust,
        reason=worst["trust_reason"],
        children=[one for one in family if one["run"] != name],
        reconciled=differences.reconciliation(report, points, notes["params"], notes["info"]),
        grouped=differences.groups(points),
        model=differences.model(points),
    )


def _lines(point: Row) -> list[tuple[str, str | None, Row | None]]:
    """A measure, its figure and a check: one for each check, and for each figure that no check covers."""
    checks: dict[str, list[Row | None]] = {measure: [] for measure in point["measures"]}
    for check in (check for check in point["checks"] if check["group"] is None):
        checks.setdefault(check["measure"], []).append(check)
    lines = [(name, point["measures"].get(name), check) for name in checks for check in checks[name] or [None]]
    return lines or [("no measures", None, None)]
