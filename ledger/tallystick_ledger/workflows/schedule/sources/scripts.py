"""Jobs from SQL files."""

from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows.overrides import Sql
from tallystick_ledger.workflows.schedule.sources.facts import Facts
from tallystick_ledger.workflows.schedule.sources.text import text_of
from tallystick_schemas.sql_lineage.comments import jobs_named, script_tables
from tallystick_schemas.sql_lineage.statements import SqlError
from tallystick_schemas.sql_lineage.tables import Tables

ADVICE = (
    "Name the dialect, or put `-- tallystick parse: no` in the file and list its tables with "
    "`-- tallystick reads:` and `-- tallystick writes:`."
)


@dataclass
class ScannedJob:
    tables: Tables = field(default_factory=Tables)
    files: list[Path] = field(default_factory=list)
    code: str = ""
    """Changes whenever the text of one of its files does."""


class Scan(NamedTuple):
    jobs: dict[str, ScannedJob]
    """Without any job that has a file among the problems."""
    problems: list[str]
    idle: list[Path]
    """Files that read and write no table."""


def scan(root: Path, settings: Sql) -> Scan:
    """A file is a job named after its path, with dots for slashes. Files that name the same job add up."""
    jobs: dict[str, ScannedJob] = defaultdict(ScannedJob)
    problems, spoilt, idle = [], set(), []
    for path, name in _files(root):
        names = [name]
        try:
            text = text_of(path)
            # Sought first, so that a fault further down spoils the job that the file is meant for.
            names = jobs_named(text) or names
            tables = script_tables(text, settings.dialect, settings.default_schema, settings.prefix)
        except (SqlError, LedgerError) as error:
            problems.append(f"{path}, {error}" if isinstance(error, SqlError) else str(error))
            spoilt.update(names)
            continue
        if not tables.reads and not tables.writes:
            idle.append(path)
            continue
        job = jobs[names[0]]
        job.tables = Tables(job.tables.reads | tables.reads, job.tables.writes | tables.writes)
        job.files.append(path)
        job.code = sha256((job.code + text).encode()).hexdigest()[:16]
    return Scan({name: jobs[name] for name in sorted(jobs.keys() - spoilt)}, problems, idle)


def add_scripts(root: Path, settings: Sql, facts: Facts) -> None:
    found = scan(root, settings)
    if found.problems:
        raise LedgerError("\n".join([*found.problems, f"Nothing was written. {ADVICE}"]))
    for name, job in found.jobs.items():
        parsed = facts.jobs[name].parsed
        parsed["inputs"] = sorted({*parsed.get("inputs", ()), *job.tables.reads})
        parsed["outputs"] = sorted({*parsed.get("outputs", ()), *job.tables.writes})


def _files(root: Path) -> list[tuple[Path, str]]:
    if root.is_file():
        return [(root, root.stem)]
    paths = sorted(path.relative_to(root) for path in root.rglob("*") if path.suffix.lower() == ".sql")
    found = [
        (root / path, ".".join(path.with_suffix("").parts))
        for path in paths
        if not (root / path).is_dir() and not any(part.startswith(".") for part in path.parts)
    ]
    if not found:
        raise LedgerError(f"{root} has no .sql files.")
    return found
