"""The route that answers SQL."""

from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from tallystick_ledger.server.bodies import Allowance, ExactJson, Problem, body_of
from tallystick_ledger.server.services import Services, ServicesDep
from tallystick_ledger.store.ledger import MAX_LIMITS, Limits, Result
from tallystick_schemas.limits import MIB

router = APIRouter(tags=["sql"])

_queries = Allowance(64, "The server has more queries waiting than it can take. Try again shortly.")
# Threads of their own, so that slow queries cannot keep events out.
_running = CapacityLimiter(4)


class Question(BaseModel):
    sql: str
    params: list[Any] = Field(default=[], description="Values for each ? or $1 in the query.")
    max_rows: int = Field(Limits().rows, ge=1, le=MAX_LIMITS.rows)
    timeout: float = Field(Limits().seconds, gt=0, le=MAX_LIMITS.seconds, description="In seconds.")
    types: bool = Field(False, description="Also give the columns' types.")


class Answer(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool = Field(description="There were more than `max_rows` rows.")
    types: list[str] = Field([], description="Each column's, as DuckDB names it, if they were asked for.")


@router.post(
    "/api/v1/sql",
    summary="Query the ledger",
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/json": {"schema": Question.model_json_schema()}}}
    },
    responses={200: {"model": Answer}, 400: {"model": Problem}, 503: {"model": Problem}},
)
async def post_sql(request: Request, services: ServicesDep) -> ExactJson:
    """One query that reads the views, with limits on time, memory and rows."""
    async with body_of(request, 2 * MIB) as body:
        try:
            question = Question.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "body"
            raise HTTPException(400, f'{where}: {first["msg"]}. Send JSON such as {{"sql": "from runs"}}.') from None
    answer = (await ask(question, services))._asdict()
    return ExactJson({name: value for name, value in answer.items() if question.types or name != "types"})


async def ask(question: Question, services: Services) -> Result:
    with _queries.one():
        return await to_thread.run_sync(_answer, question, services, limiter=_running)


def _answer(question: Question, services: Services) -> Result:
    services.host.catch_up()
    return services.store.query(question.sql, question.params, Limits(question.max_rows, question.timeout))
