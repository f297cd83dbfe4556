"""The overrides file: what the operator says, which wins over everything derived."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from tallystick.settings import resolve_url
from tallystick_ledger import settings as settings_file
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.settings import Document, FromEnvironment, Names, Seconds, Strict
from tallystick_ledger.settings.values import Place, problem_at, suggest
from tallystick_ledger.workflows.cron import CronSchedule, clock
from tallystick_ledger.workflows.schedule.model import Gate
from tallystick_schemas import formats, patterns

Mode = Literal["time", "assets", "triggers"]

_ADDING_UP = ("add_inputs", "cut_inputs", "add_outputs", "cut_outputs", "after", "not_after")


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def pattern(text: str) -> re.Pattern[str]:
    return patterns.pattern(text, question_mark=True)


def _format(version: int) -> int:
    formats.OVERRIDES.check(version, "the file", ValueError)
    return version


def _workflow_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise ValueError("expected a letter, then up to 47 letters, digits or underscores")
    return name


def _naming_rule(rule: str) -> str:
    if "{dataset}" not in rule and "{table}" not in rule:
        raise ValueError("expected text that holds {dataset} or {table}, such as build_{dataset}")
    return rule


def _command(given: Any) -> Any:
    if isinstance(given, list):
        given = [str(part) if type(part) is int else part for part in given]
    parts = given if isinstance(given, list) else [given]
    if not parts or not all(isinstance(part, str) and "\0" not in part for part in parts) or not parts[0].strip():
        raise ValueError("expected a line for the shell, or a list of arguments. Put true, false and 1.5 in quotes")
    return given


def _dialect(name: str) -> str:
    from tallystick_schemas.sql_lineage.statements import dialect_named

    dialect_named(name)
    return name


def _workdir(path: str) -> str:
    if not path or "{" in path or not path.isprintable():
        raise ValueError("expected a folder with no braces in its name, which Airflow would read as a template")
    return path


def _ledger_url(url: str) -> str:
    resolve_url(url)
    return url


class When(Strict):
    cron: str
    zone: str | None = None

    @model_validator(mode="after")
    def _is_sound(self) -> "When":
        self.clock()
        return self

    def clock(self) -> CronSchedule | None:
        return clock(self.cron, self.zone)


Schedule = Annotated[When, BeforeValidator(lambda given: {"cron": given} if isinstance(given, str) else given)]
Digits = BeforeValidator(lambda given: int(given) if isinstance(given, str) and given.isdecimal() else given)
Switch = BeforeValidator(lambda given: ("balanced" if given else "off") if isinstance(given, bool) else given)


class JobOverrides(Strict):
    command: Annotated[str | list[str], BeforeValidator(_command)] | None = None
    partition_command: Annotated[str | list[str], BeforeValidator(_command)] | None = None
    if_stale: bool | None = None
    schedule: Schedule | None = None
    retries: Annotated[int, Field(ge=0, strict=True), Digits] = 0
    retry_delay: Annotated[Seconds, Field(le=10**8)] = 300
    timeout: Annotated[Seconds, Field(ge=1, le=10**8)] | None = None
    owner: str | None = None
    pool: str | None = None
    gate: Annotated[Gate, Switch] = "off"
    wait_for: Literal["all", "any"] = "all"
    trigger: str | None = None
    skip: bool = False
    part_of: str | None = None
    inputs: Names | None = None
    outputs: Names | None = None
    add_inputs: Names = Field(default_factory=list)
    cut_inputs: Names = Field(default_factory=list)
    add_outputs: Names = Field(default_factory=list)
    cut_outputs: Names = Field(default_factory=list)
    after: Names = Field(default_factory=list)
    not_after: Names = Field(default_factory=list)

    def gives(self, setting: str) -> bool:
        """A setting of null is given too: it takes away what was derived."""
        return setting in self.model_fields_set

    def under(self, other: "JobOverrides") -> "JobOverrides":
        given = {name: getattr(other, name) for name in other.model_fields_set}
        return self.model_copy(update=given | {name: getattr(self, name) + getattr(other, name) for name in _ADDING_UP})


class Recent(Strict):
    runs: Annotated[int, Field(ge=1, le=10**9)] = 10
    days: Annotated[int, Field(ge=0, le=36_500)] = 35


class Sql(Strict):
    dialect: Annotated[str, AfterValidator(_dialect)] | None = None
    default_schema: str | None = Field(None, alias="schema")
    prefix: str = ""


class Server(Strict):
    """`${NAME}` in these is filled in only when the server is called, so generating needs no secret."""

    kind: str | None = None
    url: str
    username: str | None = None
    password: str | None = None
    token: str | None = None
    secret: str | None = None


class Settings(Strict):
    version: Annotated[int, AfterValidator(_format)] = formats.OVERRIDES.current
    name: Annotated[str, AfterValidator(_workflow_name)] = "tallystick"
    by: Mode = "time"
    schedule: Schedule | None = None
    job_name: Annotated[str, AfterValidator(_naming_rule)] = "build_{dataset}"
    event_commands: bool = False
    executable: Annotated[str, Field(min_length=1)] = "tallystick"
    workdir: Annotated[str, AfterValidator(_workdir)] | None = None
    url: Annotated[str, AfterValidator(_ledger_url)] | None = None
    recent: Recent = Recent()
    sql: Sql = Sql.model_validate({})
    jobs: Annotated[dict[str, JobOverrides], BeforeValidator(lambda given: given or {})] = Field(default_factory=dict)
    servers: dict[str, Server] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _triggers_name_servers(self) -> "Settings":
        for name, job in self.jobs.items():
            if job.trigger is not None and job.trigger not in self.servers:
                hint = suggest(job.trigger, list(self.servers)) if self.servers else "Add it there."
                raise problem_at(("jobs", name, "trigger"), f"`servers` has no {job.trigger!r}. {hint}")
        return self


@dataclass
class Overrides:
    settings: Settings = field(default_factory=Settings)
    document: Document | None = None
    _merged: dict[tuple[str, ...], JobOverrides] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def load(cls, path: Path | None, **options: Any) -> "Overrides":
        """`options` are settings from the command line. Those that are not None win over the file."""
        document = settings_file.read(path) if path else None
        settings = document.validate(Settings) if document else Settings()
        given = {name: value for name, value in options.items() if value is not None}
        try:
            checked = Settings.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            option = str(first["loc"][0]).replace("_", "-")
            raise LedgerError(f"--{option}: {first['msg'].removeprefix('Value error, ')}.") from None
        return cls(settings.model_copy(update={name: getattr(checked, name) for name in given}), document)

    def of(self, job: str) -> JobOverrides:
        """A later pattern wins over an earlier one, and the job's own name over them all. Lists of changes add up."""
        keys = (*(key for key, regex in self._patterns if key != job and regex.fullmatch(job)),)
        keys += (job,) if job in self.settings.jobs else ()
        if keys not in self._merged:
            merged = JobOverrides()
            for key in keys:
                merged = merged.under(self.settings.jobs[key])
            self._merged[keys] = merged
        return self._merged[keys]

    def server(self, name: str) -> Server:
        """With its kind, and its secrets from the environment."""
        server, filled = self.settings.servers[name], {}
        for key in server.model_fields_set:
            try:
                filled[key] = TypeAdapter(FromEnvironment | None).validate_python(getattr(server, key))
            except ValidationError as error:
                raise self.error(
                    ("servers", name, key), error.errors()[0]["msg"].removeprefix("Value error, ")
                ) from None
        return server.model_copy(update=filled | {"kind": server.kind or name})

    def where(self, *place: str | int) -> str:
        return self.document.where(place) if self.document else "the overrides"

    def error(self, place: Place, reason: str) -> LedgerError:
        return self.document.error((place, reason)) if self.document else LedgerError(reason)

    @cached_property
    def _patterns(self) -> list[tuple[str, re.Pattern[str]]]:
        return [(key, pattern(key)) for key in self.settings.jobs if is_pattern(key)]
