"""Can I use this table? The list of datasets, and a dataset."""

import json
from collections import Counter
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tallystick.measuring.row_sql import literal
from tallystick_ledger.queries import datasets, listing, runs, search, standing, streams
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.queries.standing import WORST_FIRST
from tallystick_ledger.server.dependencies import Reading, meanwhile
from tallystick_ledger.server.pages.drawing import chart
from tallystick_ledger.server.pages.drawing.calendar import Calendar, Cell, calendar
from tallystick_ledger.server.pages.indexes import Indexed
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.pages.views.alerts import incident_page
from tallystick_ledger.server.paths import NAME, Named, found, path
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas import periods

router = APIRouter()

_PARTITIONS_LISTED = 100
_VERSIONS_DRAWN = 90
_ALERTS_ASKED = 1_000
_CONTENTS = """
    select partition, run, measures, time, trust, trust_reason, alerts from derived.judged_of([?::varchar])
    order by time desc
"""
_ALIASES = "select alias from aliases where dataset = $1 union select dataset from aliases where alias = $1 order by 1"


@router.get("/datasets")
def dataset_list(
    request: Request, ledger: Reading, indexes: Indexed, q: str = "", trust: str = "", after: str | None = None
) -> Response:
    now, words = indexes.standing.of_datasets(), listing.words_of(q)
    matches = search.datasets(ledger, indexes.catalog, words)
    among = [name for name in matches if trust in ("", now.of_dataset(name))] if words or trust else None
    return render(
        request,
        "datasets.html",
        page=listing.page(ledger, listing.DATASETS, {**request.query_params, "q": None, "among": among}, after),
        standing=now,
        matches=matches,
        trusts=Counter(map(now.of_dataset, matches)),
        owners=listing.owners(ledger),
    )


@router.get(f"/datasets/{NAME}")
def one_dataset(
    request: Request,
    ledger: Reading,
    indexes: Indexed,
    name: Named,
    partition: str = "",
    measure: str = "",
    until: str = "",
) -> Response:
    about = next(iter(listing.page(ledger, listing.DATASETS, {"dataset": name}).items), None)
    if about is None:
        others = [dataset for (dataset,) in ledger.rows("select dataset from aliases where alias = ?", [name])]
        return RedirectResponse(path("datasets", found(min(others, default=None), "dataset", name)), 303)
    of_all = None if partition else meanwhile(datasets.history, ledger, name, None)
    columns, lanes = meanwhile(indexes.catalog.columns, name), meanwhile(streams.with_ranges, ledger, name)
    everything = ledger.records(_CONTENTS, [name])
    contents = _chosen(everything, partition)
    named = {row["partition"]: row for row in contents if row["partition"]}
    only = partition if list(named) == [partition] else None
    history = of_all.result() if of_all else datasets.history(ledger, name, list(named))
    days = None
    if named and not only:
        trusts, last = {key: row["trust"] for key, row in named.items()}, periods.period_of(until)
        known = [row["partition"] for row in everything if row["partition"]]
        days = calendar(trusts, known, periods.period_of(partition), last and last[1])
    contents.sort(key=lambda row: WORST_FIRST.index(row["trust"]))
    behind = list(dict.fromkeys(alert for row in contents for alert in row["alerts"]))[:_ALERTS_ASKED]
    asked = {"holding": behind, "state": "all"} if behind else {"dataset": name, "state": "open"}
    alerts = meanwhile(incident_page, ledger, indexes, asked)
    if days:
        chart_facts = _across_partitions(name, days, named, measure)
    else:
        chart_facts = _across_versions(ledger, history, standing.worst(row["trust"] for row in contents), measure)
    return render(
        request,
        "dataset.html",
        dataset=about | history,
        worst=contents[0] if contents else None,
        counts=Counter(row["trust"] for row in contents),
        only=only,
        listed=[row | {"measures": _measures(row)} for row in contents[:_PARTITIONS_LISTED]] if days else [],
        calendar=days,
        lanes=lanes.result(),
        cell_link=lambda cell: _link(name, cell),
        aliases=[alias for (alias,) in ledger.rows(_ALIASES, [name])],
        columns=columns.result(),
        all_versions=f"select * from versions\nwhere dataset = {literal(name)}\norder by time desc",
        alerts=alerts.result(),
        **chart_facts,
    )


def _chosen(contents: list[Row], wanted: str) -> list[Row]:
    """By a name, a period or a pattern, or else by any parts of a name."""
    if not wanted:
        return contents
    names = [row["partition"] for row in contents if row["partition"]]
    words = listing.words_of(wanted)
    chosen = set(periods.chosen(wanted, names)) or {name for name in names if search.holds(name, words)}
    is_of_a_stream = [row for row in contents if not (row["partition"] or row["run"]) and row["time"]]
    return [row for row in contents if row["partition"] in chosen] + (is_of_a_stream if chosen else [])


def _measures(row: Row) -> dict[str, str]:
    measures: dict[str, str] = json.loads(row["measures"] or "{}")
    return measures


def _link(dataset: str, cell: Cell) -> str | None:
    if not cell.partitions:
        return None
    return path("datasets", dataset, partition=cell.partitions[0] if len(cell.partitions) == 1 else cell.label)


def _across_partitions(dataset: str, days: Calendar, rows: dict[str, Row], wanted: str) -> dict[str, Any]:
    figures = {name: _measures(rows[name]) for cell in days.cells for name in cell.partitions if rows[name]["run"]}
    measures = chart.drawable(figures.values())
    measure = wanted if wanted in measures else next(iter(measures), "")
    totals = [chart.total(measure, [figures[name] for name in one.partitions if name in figures]) for one in days.cells]
    points = [
        chart.Point(one.label, total, one.trust, _link(dataset, one))
        for one, total in zip(days.cells, totals, strict=True)
    ]
    return {"measures": measures, "measure": measure, "chart": chart.chart(points), "across": "partition"}


def _across_versions(ledger: Ledger, history: Row, current: str, wanted: str) -> dict[str, Any]:
    """Where an append leaves the total unknown, what it added is a figure of its own."""
    versions = [one for one in history["versions"] if one["state"] not in ("void", "retracted", "replaced")]
    versions = versions[:_VERSIONS_DRAWN][::-1]
    figures = [one["measures"] or {f"{m}, appended": value for m, value in one["written"].items()} for one in versions]
    measures = chart.drawable(figures)
    measure = wanted if wanted in measures else next(iter(measures), "")
    trusts = runs.trusts(ledger, runs.spans(ledger, {one["run"]: one["received"] for one in versions}).values())

    def tone(version: Row) -> str:
        """Only current content has a trust, so an earlier version is never green."""
        if version is versions[-1]:
            return current
        trust: str = trusts.get(version["run"], {}).get("trust", "")
        return trust if trust in standing.DAMAGED and version["role"] != "reads" else "plain"

    points = [
        chart.Point(one["time"], known.get(measure), tone(one), path("runs", one["run"]))
        for one, known in zip(versions, figures, strict=True)
    ]
    return {"measures": measures, "measure": measure, "chart": chart.chart(points), "across": "version"}
