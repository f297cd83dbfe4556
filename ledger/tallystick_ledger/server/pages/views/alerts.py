"""What is on fire: the front page, one alert or all those of one cause, and acknowledging them."""

import uuid
from collections import Counter
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from tallystick_ledger.queries import alerts, failures, incidents, listing, lookup, run_lists
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.server.dependencies import Reading, Served, meanwhile
from tallystick_ledger.server.pages.forms import Form, go_back
from tallystick_ledger.server.pages.indexes import Indexed, Indexes
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import NAME, Named, found, with_query
from tallystick_ledger.workflows.plan import planner
from tallystick_schemas import canonical

router = APIRouter()

_FAILURES_SHOWN = 25
_MOST_FAILURES_SHOWN = 2_000
_TOTALS = """
    from (select count(distinct (job, rule, checkpoint)) filter (state = 'firing') as firing from alerts),
         (select count(*) as open from runs where status != 'sealed')
"""


@router.get("/")
@router.get("/alerts")
def alert_list(
    request: Request, ledger: Reading, indexes: Indexed, state: str = "open", after: str | None = None
) -> Response:
    page = incident_page(ledger, indexes, {**request.query_params, "state": state}, after, limit=30)
    return render(
        request,
        "alerts.html",
        page=page,
        state=state,
        owners=listing.owners(ledger),
        totals=ledger.query(_TOTALS).records()[0],
        trusts=Counter(one.trust for one in indexes.standing.of_datasets().datasets.values()),
        latest=[] if page.items else run_lists.page(ledger, {}, limit=8).items,
    )


def incident_page(
    ledger: Served, indexes: Indexes, given: dict[str, Any], after: str | None = None, limit: int = 5
) -> listing.Page:
    page = listing.page(ledger, incidents.EACH if given.get("each") else incidents.INCIDENTS, given, after, limit)
    damage = indexes.standing.of_datasets().behind(item["alerts"] for item in page.items) if page.items else []
    for item, behind in zip(page.items, damage, strict=True):
        item["damaged"] = incidents.damaged(behind)
    return page


@router.get(f"/alerts/{NAME}")
def alert(request: Request, ledger: Reading, indexes: Indexed, name: Named) -> Response:
    return _show(request, ledger, indexes, _of_alert(ledger, name))


@router.get("/incident")
def incident(
    request: Request, ledger: Reading, indexes: Indexed, rule: str, job: str = "", checkpoint: str = ""
) -> Response:
    if (group := incidents.of_cause(ledger, job or None, rule, checkpoint or None)) is None:
        return RedirectResponse(with_query("/", state="all", job=job, rule=rule), 303)
    return _show(request, ledger, indexes, group | {"is_group": True})


@router.get("/plan")
def plan(request: Request, ledger: Reading, indexes: Indexed) -> Response:
    return render(request, "plan.html", rows=planner.rows(indexes.plan()))


@router.post("/acknowledge")
def acknowledge(request: Request, form: Form, ledger: Reading, indexes: Indexed) -> Response:
    request.app.state.services.host.catch_up()
    group = _meant(ledger, form)
    if not (reason := form.get("reason", "").strip()):
        raise HTTPException(400, "Give a reason, for whoever reads the ledger later. Nothing was changed.")
    named = failures.to_acknowledge(ledger, group["alerts"])
    # Asked again after the failures were read, so that none can slip in between.
    group = _meant(ledger, form)
    if form.get("seen", group["seen"]) != group["seen"]:
        return _show(request, ledger, indexes, group, stale=form)
    caller = request.state.caller
    by = caller.name if caller.is_person else form.get("by", "").strip() or caller.name
    event = {"type": "acknowledge", "reason": reason, "by": by, "accept": "accept" in form}
    events = (event | {"id": uuid.uuid4().hex, "alert": name, "failures": listed} for name, listed in named)
    receipt = ledger.submit([canonical.dumps({key: value for key, value in one.items() if value}) for one in events])
    if receipt.rejected:
        raise HTTPException(400, receipt.rejected[0][1])
    return go_back(form)


def _of_alert(ledger: Served, name: str) -> Row:
    return incidents.of_alert(ledger, found(lookup.alert_named(ledger, name), "alert", name)["alert"])


def _meant(ledger: Served, form: dict[str, str]) -> Row:
    if "rule" not in form:
        return _of_alert(ledger, form.get("alert", ""))
    # A browser would change the line breaks in a name, so the form holds it escaped.
    job, checkpoint = (unquote(form.get(name, "")) or None for name in ("job", "checkpoint"))
    if (group := incidents.of_cause(ledger, job, form["rule"], checkpoint)) is None:
        raise HTTPException(409, "These alerts have all resolved since the form was opened. Nothing was changed.")
    return group | {"is_group": True}


def _show(
    request: Request, ledger: Served, indexes: Indexes, group: Row, stale: dict[str, str] | None = None
) -> Response:
    """`stale` is a form that was filled in before the latest change."""
    names = group["alerts"]
    (row,) = ledger.records("from alerts where alert = ?", [group["alert"]])
    about = meanwhile(alerts.outline, ledger, row | {"run": group["run"]}, indexes.lineage)
    (damage,) = indexes.standing.of_datasets().behind([names])
    most = _MOST_FAILURES_SHOWN if "everything" in request.query_params else _FAILURES_SHOWN
    return render(
        request,
        "alert.html",
        409 if stale else 200,
        incident={"is_group": False} | group,
        about=about.result(),
        failures=incidents.failures(ledger, names, most),
        damaged=incidents.damaged(damage),
        reruns=incidents.to_run_again(ledger, names, damage),
        history=listing.page(ledger, listing.HISTORY, row, limit=20) if len(names) == 1 else None,
        stale=stale,
    )
