"""Why events were set aside: by cause, and then one by one."""

from fastapi import APIRouter, Request, Response

from tallystick_ledger.queries import listing, strays
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.rendering import render

router = APIRouter()


@router.get("/strays")
def stray_list(request: Request, ledger: Reading, cause: str = "", after: str | None = None) -> Response:
    given = request.query_params
    page = listing.page(ledger, listing.STRAYS, given, after) if cause or after else None
    found = page.items if page else strays.by_cause(ledger, given)
    return render(request, "strays.html", strays=found, page=page, diagnose=strays.diagnose, looked_at=strays.LOOKED_AT)
