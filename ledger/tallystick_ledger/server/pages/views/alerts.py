"""The front page, an alert, and acknowledging one."""

import uuid
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, HTTPException, Request, Response

from tallystick_ledger.queries import alerts, listing, lookup
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.forms import Form, go_back
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import NAME, Named, found
from tallystick_schemas import canonical

router = APIRouter()

_TOTALS = """
    from (select count(*) filter (state = 'firing') as firing, count(*) filter (state = 'acknowledged') as acknowledged
          from alerts),
         (select count(*) as open from runs where status != 'sealed'),
         (select count(*) as sealed, count(*) filter (verdict = 'balanced') as balanced,
                 count(*) filter (verdict = 'unchecked') as unchecked
          from runs where status = 'sealed' and started >= ?::timestamp)
"""


@router.get("/")
@router.get("/alerts")
def alert_list(request: Request, ledger: Reading, state: str = "open", after: str | None = None) -> Response:
    since = (datetime.now(UTC) - timedelta(days=1)).strftime("%Y-%m-%dT%H:%M")
    page = listing.page(ledger, listing.ALERTS, {**request.query_params, "state": state}, after)
    return render(
        request,
        "alerts.html",
        page=page,
        state=state,
        since=since,
        totals=ledger.query(_TOTALS, [since]).records()[0],
        latest=[] if page.items else listing.runs_page(ledger, {}, limit=8).items,
    )


@router.get(f"/alerts/{NAME}")
def alert(request: Request, ledger: Reading, name: Named) -> Response:
    row = found(lookup.alert_named(ledger, name), "alert", name)
    history = listing.page(ledger, listing.HISTORY, row, limit=20)
    return render(request, "alert.html", alert=alerts.brief(ledger, row), history=history)


@router.post("/acknowledge")
def acknowledge(request: Request, form: Form, ledger: Reading) -> Response:
    name = form.get("alert", "")
    row = found(lookup.alert_named(ledger, name), "alert", name)
    if not (reason := form.get("reason", "").strip()):
        raise HTTPException(400, "Give a reason, for whoever reads the ledger later. Nothing was changed.")
    event = {"type": "acknowledge", "id": uuid.uuid4().hex, "alert": row["alert"], "reason": reason}
    caller = request.state.caller
    by = caller.name if caller.is_person else form.get("by", "").strip() or caller.name
    receipt = ledger.submit([canonical.dumps(event | ({"by": by} if by else {}))])
    if receipt.rejected:
        raise HTTPException(400, receipt.rejected[0][1])
    return go_back(form)
