"""What a run event says of the run: which run it belongs to, how it stands, and how long it may be silent."""

from tallystick_schemas.dialects.openlineage.reading import Document, fitted, name_of, part, parts, shown, text
from tallystick_schemas.limits import Invalid, quoted

_STATES = {
    "START": "started",
    "RUNNING": "running",
    "COMPLETE": "succeeded",
    "FAIL": "failed",
    "ABORT": "aborted",
    "OTHER": None,
}
_DBT_STEPS = frozenset({"MODEL", "TEST", "SNAPSHOT", "SEED"})
_DEADLINE_TAGS = {"tallystick_overdue_after": "overdue_after", "tallystick_lost_after": "lost_after"}
_NEVER_SECONDS = 100 * 365 * 24 * 3600
_FLINK_SILENCE_SECONDS = 6 * 3600
_ERROR_CHARACTERS = 10_000


def about_the_run(event: Document, job: str, warnings: list[str]) -> Document:
    """The fields of a report, apart from its datasets."""
    run, job_facets = part(event, "run"), part(part(event, "job"), "facets")
    run_id, facets, kind = run.get("runId"), part(run, "facets"), part(job_facets, "jobType")
    if type(run_id) is not str or not run_id:
        raise Invalid(f"run.runId: is required, as text, and it is {shown(run_id)}")
    report: Document = {"type": "report", "run": fitted(run_id), "job": job}
    if state := _state(event, warnings):
        report["state"] = state
    if facets or job_facets:
        report |= _place(report, facets, kind)
        report |= _streaming(kind, state, is_step="step" in report)
        report |= _error(facets) if state in ("failed", "aborted") else {}
        report |= _tagged_deadlines(facets, warnings)
        report |= {} if "step" in report else _context(facets, job_facets)
    return report


def _state(event: Document, warnings: list[str]) -> str | None:
    given = event.get("eventType")
    key = "OTHER" if given is None else str(given).upper()
    if key not in _STATES:
        warnings.append(f"eventType: {quoted(given)} is not one of {', '.join(_STATES)}, so it is read as OTHER")
    return _STATES.get(key)


def _place(report: Document, facets: Document, kind: Document) -> Document:
    parent = part(facets, "parent") or part(facets, "parentRun")
    run, job = fitted(text(part(parent, "run"), "runId")), name_of(part(parent, "job"))
    if not run or run == report["run"]:
        return {}
    integration, job_type = text(kind, "integration").upper(), text(kind, "jobType").upper()
    is_step = job_type != "APPLICATION" if integration == "SPARK" else integration == "DBT" and job_type in _DBT_STEPS
    if not is_step:
        return {"parent": run}
    step = {"run": run, "job": job, "step": report["run"], "step_name": report["job"]}
    # Spark's end of an application says COMPLETE whatever happened, and Databricks stops a cluster without it.
    return step | {"implied_end": True} if integration == "SPARK" else step


def _streaming(kind: Document, state: str | None, *, is_step: bool) -> Document:
    """A stream has no end to wait for. Only Flink, once it has begun to, reports at a steady pace."""
    if text(kind, "processingType").upper() not in ("STREAMING", "SERVICE"):
        return {}
    is_steady = state == "running" and text(kind, "integration").upper() == "FLINK"
    found = {"overdue_after": _FLINK_SILENCE_SECONDS if is_steady else _NEVER_SECONDS, "lost_after": _NEVER_SECONDS}
    return found if is_step else found | {"streaming": True}  # Spark ends a step for each micro-batch.


def _tagged_deadlines(facets: Document, warnings: list[str]) -> Document:
    found = {}
    for tag in parts(part(facets, "tags"), "tags"):
        if field := _DEADLINE_TAGS.get(text(tag, "key").lower()):
            value = text(tag, "value")
            if value.isascii() and value.isdigit() and len(value) < 10:
                found[field] = int(value)
            else:
                warnings.append(f"tags: {tag['key']} is {quoted(value)}, not a number of seconds, so it has no effect")
    return found


def _error(facets: Document) -> Document:
    message = text(part(facets, "errorMessage"), "message")
    return {"error": message[:_ERROR_CHARACTERS]} if message else {}


def _context(facets: Document, job_facets: Document) -> Document:
    found: Document = {}
    if code := code_version(job_facets):
        found["code"] = code
    period = part(facets, "nominalTime")
    given = {"nominal_start": text(period, "nominalStartTime"), "nominal_end": text(period, "nominalEndTime")}
    if info := {key: fitted(value) for key, value in given.items() if value}:
        found["info"] = info
    return found


def code_version(job_facets: Document) -> str:
    location = part(job_facets, "sourceCodeLocation")
    return fitted(text(location, "version") or text(location, "tag"))
