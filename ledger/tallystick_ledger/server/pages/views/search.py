"""One box that finds jobs, datasets, columns, partitions, runs and alerts."""

from fastapi import APIRouter, Request, Response

from tallystick_ledger.queries import jobs, listing, run_lists, search
from tallystick_ledger.server.dependencies import Reading, meanwhile
from tallystick_ledger.server.pages.indexes import Indexed
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.pages.views.alerts import incident_page

router = APIRouter()

_EACH = 10


@router.get("/search")
def find(request: Request, ledger: Reading, indexes: Indexed, q: str = "") -> Response:
    if not (words := listing.words_of(q)):
        return render(request, "search.html", text="")
    runs, asked = meanwhile(run_lists.page, ledger, {"q": q}, limit=_EACH), meanwhile(indexes.standing.now)
    datasets = search.datasets(ledger, indexes.catalog, words)
    partitions, alerts = search.partitions(ledger, words, _EACH + 1), incident_page(ledger, indexes, {"q": q})
    standing = asked.result()
    return render(
        request,
        "search.html",
        text=q.strip(),
        most=_EACH,
        standing=standing,
        jobs=sorted((job for job in jobs.overview(ledger, standing) if search.holds(job.name, words)), key=_shortest),
        datasets=sorted(datasets.items(), key=lambda found: (bool(found[1]), len(found[0]), found[0])),
        partitions=partitions,
        runs=runs.result(),
        alerts=alerts,
    )


def _shortest(job: jobs.Overview) -> tuple[int, str]:
    return len(job.name), job.name
