"""One box that finds jobs, datasets, runs and alerts."""

from fastapi import APIRouter, Request, Response

from tallystick_ledger.queries import listing
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.rendering import render

router = APIRouter()

_EACH = 20
_JOBS = f"""
    select job from (
        select distinct job from runs where contains(lower(job), lower($1))
        union select job from declared_jobs union select job from lineage
    ) where contains(lower(job), lower($1)) order by length(job), job limit {_EACH + 1}
"""


@router.get("/search")
def search(request: Request, ledger: Reading, q: str = "") -> Response:
    text = q.strip()
    if not text:
        return render(request, "search.html", text=text)
    return render(
        request,
        "search.html",
        text=text,
        jobs=[job for (job,) in ledger.query(_JOBS, [text]).rows],
        most=_EACH,
        datasets=listing.page(ledger, listing.DATASETS, {"q": text}, limit=_EACH),
        runs=listing.runs_page(ledger, {"prefix": text}, limit=_EACH),
        alerts=listing.page(ledger, listing.ALERTS, {"q": text}, limit=5),
    )
