"""The datasets that a SQL script reads and writes. What cannot be known for sure is an error, never a guess.

`statements` parses a script, `tables` decides each kind of statement, `uses` finds its sources and targets, `session`
names tables as the database would, `paths` finds the files, and `comments` adds what the author says.
"""

from functools import lru_cache
from typing import NamedTuple

from tallystick_schemas import limits
from tallystick_schemas.events import Job, dataset_names


class JobLineage(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    problem: str | None = None
    """Why its SQL gave none."""


def of_job(job: Job) -> JobLineage:
    """The datasets that the event lists, or if it lists none, those of its SQL."""
    if job.inputs or job.outputs or not job.sql:
        return JobLineage(dataset_names(job.inputs), dataset_names(job.outputs))
    if len(job.sql) > limits.SQL_CHARACTERS_IN_AN_EVENT:
        return JobLineage([], [], f"it is over the limit of {limits.SQL_CHARACTERS_IN_AN_EVENT:,} characters")
    return _parsed(job.sql)


@lru_cache(maxsize=64)
def _parsed(sql: str) -> JobLineage:
    # sqlglot takes long to load, and most processes never need it.
    from tallystick_schemas.sql_lineage.comments import script_tables
    from tallystick_schemas.sql_lineage.statements import SqlError

    try:
        tables = script_tables(sql)
    except SqlError as error:
        return JobLineage([], [], str(error))
    return JobLineage(sorted(tables.reads), sorted(tables.writes))
