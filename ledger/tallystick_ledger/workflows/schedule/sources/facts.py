"""What is known of jobs and datasets, before the overrides file has its say."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

Direction = Literal["inputs", "outputs"]
DIRECTIONS: tuple[Direction, ...] = ("inputs", "outputs")


@dataclass(slots=True)
class JobFacts:
    declared: dict[Direction, list[str]] = field(default_factory=dict)
    parsed: dict[Direction, list[str]] = field(default_factory=dict)
    observed: dict[Direction, list[str]] = field(default_factory=dict)
    sql: list[str] = field(default_factory=list)
    """Declared, and not parsed yet."""
    sql_of_runs: list[str] = field(default_factory=list)
    """From recent runs that listed no datasets."""
    started_by: str | None = None
    """The other job whose runs were the parents of all this one's recent runs."""
    command: str | list[str] | None = None
    cron: str | None = None
    zone: str | None = None
    owner: str | None = None


@dataclass(slots=True)
class DatasetFacts:
    job: str | None = None
    inputs: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    owner: str | None = None


@dataclass
class Facts:
    jobs: defaultdict[str, JobFacts] = field(default_factory=lambda: defaultdict(JobFacts))
    datasets: defaultdict[str, DatasetFacts] = field(default_factory=lambda: defaultdict(DatasetFacts))
