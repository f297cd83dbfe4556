"""Runs, datasets and alerts as JSON, a page at a time."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from tallystick_ledger.queries import datasets, listing, lookup, runs
from tallystick_ledger.server.bodies import ExactJson, Problem
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.paths import NAME, Named, found
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.entries import AlertRule, AlertState, Outcome, Verdict

router = APIRouter(prefix="/api/v1", tags=["ledger"], responses={400: {"model": Problem}})


class Paging(BaseModel):
    # A misspelt filter must not quietly list everything.
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(100, ge=1, le=1000)
    after: str | None = Field(None, description="The `next` of the page before.")


class Runs(Paging):
    job: str | None = None
    parent: str | None = None
    partition: str | None = None
    status: Literal["open", "running", "overdue", "ended", "sealed"] | None = None
    outcome: Outcome | None = None
    verdict: Verdict | None = None
    since: datetime | None = Field(None, description="Started at or after this time.")
    until: datetime | None = Field(None, description="Started before this time.")


class Alerts(Paging):
    state: Literal["open", "all"] | AlertState = "open"
    job: str | None = None
    dataset: str | None = None
    rule: AlertRule | None = None
    owner: str | None = None
    q: str | None = Field(None, description="Text to find in the names or the message.")


class Datasets(Paging):
    owner: str | None = None
    q: str | None = Field(None, description="Text to find in the name.")


class Page(BaseModel):
    items: list[dict[str, Any]]
    next: str | None = Field(description="Null on the last page.")


_PAGE: dict[int | str, dict[str, Any]] = {200: {"model": Page}}
_ONE: dict[int | str, dict[str, Any]] = {404: {"model": Problem}}


@router.get("/runs", summary="List runs, latest first", responses=_PAGE)
def list_runs(ledger: Reading, asked: Annotated[Runs, Query()]) -> ExactJson:
    return _page(ledger, listing.RUNS, asked)


@router.get("/alerts", summary="List alerts: firing, acknowledged, then resolved", responses=_PAGE)
def list_alerts(ledger: Reading, asked: Annotated[Alerts, Query()]) -> ExactJson:
    return _page(ledger, listing.ALERTS, asked)


@router.get("/datasets", summary="List datasets, by name", responses=_PAGE)
def list_datasets(ledger: Reading, asked: Annotated[Datasets, Query()]) -> ExactJson:
    return _page(ledger, listing.DATASETS, asked)


@router.get(f"/runs/{NAME}", summary="A run, with its checkpoints, checks and seal", responses=_ONE)
def get_run(ledger: Reading, name: Named) -> ExactJson:
    return ExactJson(runs.run_report(ledger, found(lookup.run_named(ledger, name), "run", name)))


@router.get(f"/alerts/{NAME}", summary="An alert, with its latest changes", responses=_ONE)
def get_alert(ledger: Reading, name: Named) -> ExactJson:
    alert = found(lookup.alert_named(ledger, name), "alert", name)
    return ExactJson(alert | {"history": listing.page(ledger, listing.HISTORY, alert).items})


@router.get(f"/datasets/{NAME}", summary="A dataset, with its latest partitions, versions and reads", responses=_ONE)
def get_dataset(ledger: Reading, name: Named, partition: str | None = None) -> ExactJson:
    return ExactJson(found(datasets.report(ledger, name, partition), "dataset", name))


def _page(ledger: Ledger, what: listing.Listing, asked: Paging) -> ExactJson:
    return ExactJson(listing.page(ledger, what, asked.model_dump(mode="json"), asked.after, asked.limit)._asdict())
