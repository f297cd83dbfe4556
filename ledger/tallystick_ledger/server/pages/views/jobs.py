"""The list of jobs, and a job."""

import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tallystick_ledger.queries import catalog, jobs, listing, run_lists, search
from tallystick_ledger.queries.standing import WORST_FIRST
from tallystick_ledger.server.dependencies import Reading, meanwhile
from tallystick_ledger.server.pages.indexes import Indexed
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.pages.views.alerts import incident_page
from tallystick_ledger.server.paths import NAME, Named, found

router = APIRouter()

_ON_A_PAGE = 100


@router.get("/jobs")
def job_list(
    request: Request,
    ledger: Reading,
    indexes: Indexed,
    q: str = "",
    owner: str = "",
    after: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    words = listing.words_of(q)
    known = jobs.overview(ledger, indexes.standing.now())
    chosen = [job for job in known if search.holds(job.name, words) and owner in ("", job.owner)]
    chosen.sort(key=lambda job: (job.is_retired and not job.alerts, WORST_FIRST.index(job.trust), job.name))
    end = after + _ON_A_PAGE
    paging = listing.Page([], str(end) if end < len(chosen) else None)
    return render(request, "jobs.html", jobs=chosen[after:end], page=paging, owners=listing.owners(ledger))


@router.get(f"/jobs/{NAME}")
def job(request: Request, ledger: Reading, indexes: Indexed, name: Named, after: str | None = None) -> Response:
    asked = meanwhile(indexes.standing.now)
    page = run_lists.page(ledger, {"job": name}, after, limit=30)
    alerts = meanwhile(incident_page, ledger, indexes, {"job": name, "state": "open"})
    declared = next(iter(ledger.query("from declared_jobs where job = ?", [name]).records()), {})
    edges = ledger.query("select direction, dataset from lineage where job = ? order by dataset", [name]).rows
    statements = [declared["sql"]] if declared.get("sql") else catalog.sql_of(ledger, name)
    retirements, standing = jobs.retired(ledger), asked.result()
    overview = found(next((one for one in jobs.overview(ledger, standing) if one.name == name), None), "job", name)
    return render(
        request,
        "job.html",
        retirement=retirements.get(name),
        former=jobs.former_names(name, retirements),
        job=overview,
        standing=standing,
        declared=declared,
        schedule=json.loads(declared.get("schedule") or "{}"),
        statements=statements,
        inputs=[dataset for direction, dataset in edges if direction == "input"],
        outputs=[dataset for direction, dataset in edges if direction == "output"],
        alerts=alerts.result(),
        page=page,
    )
