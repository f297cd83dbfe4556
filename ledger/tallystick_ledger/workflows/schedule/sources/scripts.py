"""Jobs from SQL files. A comment such as `-- tallystick reads: raw.orders` adds what the SQL does not show."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.settings.values import suggest
from tallystick_ledger.workflows.overrides import Sql
from tallystick_ledger.workflows.schedule.sources.facts import Facts
from tallystick_ledger.workflows.schedule.sources.sql import SqlError, Tables, dialect_named, tables_of
from tallystick_ledger.workflows.schedule.sources.text import text_of

ADVICE = (
    "Name the dialect, or put `-- tallystick parse: no` in the file and list its tables with "
    "`-- tallystick reads:` and `-- tallystick writes:`."
)

_ANNOTATION = re.compile(r"(?:--|/\*|#)[ \t]*tallystick\b[ \t:.]*([\w-]+)[ \t]*[:=](.*?)(?:\*/.*)?", re.IGNORECASE)
_MEANT_AS_ONE = re.compile(r"(?:--|/\*|#)[ \t]*tallystick[ \t:.]+(job|reads?|writes?|ignore|dialect|parse)\b", re.I)
_KEYS = ["job", "reads", "writes", "ignore", "dialect", "parse"]


class Script(NamedTuple):
    job: str | None
    tables: Tables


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


def script_of(text: str, settings: Sql) -> Script:
    """Raises SqlError."""
    said = _annotations(text)
    dialect = said["dialect"][-1] if said["dialect"] else settings.dialect
    is_parsed = said["parse"][-1:] != ["no"]
    found = tables_of(text, dialect, settings.default_schema, settings.prefix) if is_parsed else Tables()
    ignored = set(said["ignore"])
    tables = Tables(found.reads - ignored | set(said["reads"]), found.writes - ignored | set(said["writes"]))
    return Script(said["job"][-1] if said["job"] else None, tables)


def scan(root: Path, settings: Sql) -> Scan:
    """A file is a job named after its path, with dots for slashes. Files that name the same job add up."""
    jobs: dict[str, ScannedJob] = defaultdict(ScannedJob)
    problems, spoilt, idle = [], set(), []
    for path, name in _files(root):
        names = [name]
        try:
            text = text_of(path)
            # Sought first, so that a fault further down spoils the job that the file is meant for.
            names = _jobs_named(text) or names
            tables = script_of(text, settings).tables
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


def _jobs_named(text: str) -> list[str]:
    found = (_ANNOTATION.fullmatch(line.strip()) for line in text.split("\n"))
    return [one[2].strip() for one in found if one and one[1].lower() == "job" and one[2].strip()]


def _annotations(text: str) -> dict[str, list[str]]:
    said: dict[str, list[str]] = defaultdict(list)
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not (found := _ANNOTATION.fullmatch(line)):
            if _MEANT_AS_ONE.match(line):
                raise SqlError(number, "write an annotation like `-- tallystick reads: raw.orders`")
            continue
        key, value = found[1].lower(), found[2].strip()
        try:
            said[key] += _values(key, value)
        except ValueError as error:
            raise SqlError(number, str(error).rstrip(".")) from None
        if len(set(said["job"])) > 1:
            raise SqlError(number, "a file is one job, and this names a second. Split the file")
    return said


def _values(key: str, value: str) -> list[str]:
    if key not in _KEYS:
        raise ValueError(f"the annotation {key!r} is not known. {suggest(key, _KEYS)}")
    if not value or (key == "parse" and value != "no"):
        raise ValueError("`parse` takes only `no`" if key == "parse" else f"the annotation {key!r} has no value")
    if key == "dialect":
        dialect_named(value)
    return [value] if key == "job" else [name.strip() for name in value.split(",") if name.strip()]
