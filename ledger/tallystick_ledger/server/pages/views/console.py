"""The SQL console, and its results as CSV."""

import time
from itertools import accumulate

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from tallystick_ledger.errors import QueryError
from tallystick_ledger.formatting import as_csv
from tallystick_ledger.server.api.sql import Question, ask
from tallystick_ledger.server.pages.rendering import render, wants_a_page
from tallystick_ledger.server.services import Services, ServicesDep
from tallystick_ledger.store.ledger import MAX_LIMITS, Limits, Result

router = APIRouter()

EXAMPLES = {
    "Checks that failed": "select job, run, checkpoint, measure, expected, actual, difference\n"
    "from checks\nwhere not ok\norder by received desc\nlimit 100",
    "Rows written each day": "select dataset, time::date as day, sum(number) as rows\nfrom measures\n"
    "where measure = 'count' and role in ('writes', 'appends')\ngroup by all\norder by day desc, dataset",
    "Verdicts by job": "select job, count(*) as runs,\n       count(*) filter (verdict = 'unbalanced') as unbalanced,\n"
    "       count(*) filter (verdict = 'unchecked') as unchecked\nfrom runs\ngroup by job\norder by unbalanced desc",
    "Slowest runs": "select job, run, epoch(ended - started) as seconds\nfrom runs\norder by seconds desc\nlimit 20",
    "Who acknowledged what": "select changed, alert, acknowledged_by, acknowledged_sender, acknowledged_reason\n"
    "from alert_history\nwhere state = 'acknowledged'\norder by changed desc",
    "Written, and read by nobody": "select dataset, max(last_seen) as last_written\nfrom lineage\ngroup by dataset\n"
    "having bool_and(direction = 'output')",
}
_ROWS_SHOWN = 500
_CHARACTERS_SHOWN = 2_000_000
_VIEWS = """
    select table_name, string_agg(column_name, ', ' order by column_index) from duckdb_columns()
    where schema_name = 'main' and not internal group by 1 order by 1
"""


@router.get("/sql")
async def console(request: Request, services: ServicesDep, query: str = "") -> Response:
    result, error, began = None, None, time.monotonic()
    if query.strip():
        try:
            result = _fitted(await ask(Question(sql=query, max_rows=_ROWS_SHOWN), services))
        except QueryError as failure:
            error = str(failure)
    return await to_thread.run_sync(_page, request, services, query, result, error, time.monotonic() - began)


@router.get("/sql.csv")
async def download(request: Request, services: ServicesDep, query: str) -> Response:
    try:
        result = await ask(Question(sql=query), services)
        if result.truncated:
            raise QueryError(
                f"The result has more than {Limits().rows:,} rows, which is the limit of a download. "
                "Narrow it, or use `tallystick sql --format csv --max-rows N`."
            )
    except QueryError as failure:
        if not wants_a_page(request):
            raise
        return await to_thread.run_sync(_page, request, services, query, None, str(failure), 0)
    text = await to_thread.run_sync(as_csv, [result.columns, *result.rows])
    # Without the mark, Excel reads UTF-8 as the local code page.
    headers = {"Content-Disposition": 'attachment; filename="tallystick.csv"'}
    return Response(text.encode("utf-8-sig"), 200, headers, "text/csv")


def _fitted(result: Result) -> Result:
    """A cell is never cut, so a page of long ones has fewer rows."""
    sizes = accumulate(len(str(row)) for row in result.rows)
    count = 1 + sum(size < _CHARACTERS_SHOWN for size in sizes)
    return Result(result.columns, result.rows[:count], result.truncated or count < len(result.rows))


def _page(
    request: Request, services: Services, query: str, result: Result | None, error: str | None, seconds: float
) -> Response:
    facts = {"query": query, "result": result, "error": error, "seconds": seconds, "examples": EXAMPLES}
    facts |= {"download_rows": Limits().rows, "command_rows": MAX_LIMITS.rows}
    return render(request, "sql.html", 400 if error else 200, views=services.store.query(_VIEWS).rows, **facts)
