"""The list of datasets, and a dataset."""

from fastapi import APIRouter, Request, Response

from tallystick.measuring.row_sql import literal
from tallystick_ledger.queries import datasets, health, listing
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.drawing.chart import charts
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import NAME, Named, found

router = APIRouter()


@router.get("/datasets")
def dataset_list(request: Request, ledger: Reading, after: str | None = None) -> Response:
    page = listing.page(ledger, listing.DATASETS, request.query_params, after)
    standing = health.standing(ledger, sorted({job for item in page.items for job in item["writers"]}))
    return render(request, "datasets.html", page=page, standing=standing)


@router.get(f"/datasets/{NAME}")
def one_dataset(request: Request, ledger: Reading, name: Named, partition: str | None = None) -> Response:
    report = found(datasets.report(ledger, name, partition), "dataset", name)
    return render(
        request,
        "dataset.html",
        dataset=report,
        health=health.standing(ledger, report["writers"]).of_dataset(name, report["writers"]),
        all_versions=f"select * from versions\nwhere dataset = {literal(name)}\norder by time desc",
        charts=charts(listing.with_alerts(ledger, report["versions"])),
        alerts=listing.page(ledger, listing.ALERTS, {"around": name, "state": "open"}, limit=5),
    )
