"""The route that answers lineage questions."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from tallystick_ledger.queries.lineage import Question, UnknownName, formats
from tallystick_ledger.server.bodies import Problem
from tallystick_ledger.server.services import ServicesDep

router = APIRouter(tags=["lineage"])

_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv"}


@router.get(
    "/api/v1/lineage",
    summary="Trace a dataset or job",
    responses={400: {"model": Problem}, 404: {"model": Problem}, 503: {"model": Problem}},
)
def get_lineage(
    services: ServicesDep,
    name: Annotated[str, Query(description="A dataset, a job or a step.")],
    direction: Literal["upstream", "downstream", "both"] = "both",
    depth: Annotated[int | None, Query(ge=0, description="Go through at most this many jobs in a row.")] = None,
    as_of: Annotated[datetime | None, Query(description="The graph as it was then.")] = None,
    since: Annotated[datetime | None, Query(description="Leave out what no run has done since then.")] = None,
    output_format: Annotated[formats.Format, Query(alias="format")] = "json",
) -> Response:
    """What `tallystick lineage` prints. The JSON is an array of nodes, each with the ids of those that feed it."""
    services.host.catch_up()
    try:
        found = services.lineage.trace(Question(name, direction, depth, as_of, since))
    except UnknownName as error:
        raise HTTPException(404, str(error)) from None
    return Response(formats.render(found, output_format), media_type=_MEDIA_TYPES.get(output_format, "text/plain"))
