"""The routes that an operator's tools poll."""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST

from tallystick_ledger.server.bodies import Problem
from tallystick_ledger.server.services import ServicesDep

router = APIRouter(tags=["operations"])


@router.get("/healthz", summary="Whether the process is alive")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@router.get(
    "/readyz", summary="Whether it can take events and keep the views current", responses={503: {"model": Problem}}
)
def readyz(services: ServicesDep) -> dict[str, str]:
    if problem := services.host.problem():
        raise HTTPException(503, problem)
    return {"status": "ready"}


@router.get("/metrics", summary="Figures for Prometheus", response_class=Response)
def metrics(services: ServicesDep) -> Response:
    return Response(services.metrics.text(), media_type=CONTENT_TYPE_LATEST)
