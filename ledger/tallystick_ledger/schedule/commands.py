"""The commands that a generated task runs. Every engine takes them from here."""

import re
import shlex

from tallystick_ledger.schedule.model import Job, JobGraph
from tallystick_ledger.schedule.overrides import Settings

Arguments = tuple[str, ...]

# A writer's seal may still be on its way when the engine starts the reader.
_GATE_WAIT_SECONDS = 120
_FIELD = re.compile(r"(?<![${])\{(job|name)\}")


def arguments(command: str | list[str] | None, job: str | None = None) -> Arguments | None:
    """Text goes to a shell, and a list does not. With a job, `{job}` and `{name}` are filled in, and stay text."""
    if not command or "\0" in "".join(command):
        return None
    if job is None:
        return ("sh", "-c", command) if isinstance(command, str) else tuple(command)
    values = {"job": job, "name": re.split("[:/]", job)[-1]}
    if isinstance(command, list):
        return tuple(_FIELD.sub(lambda found: values[found[1]], part) for part in command)
    if shlex.quote(job) == job or not _FIELD.search(command):
        return ("sh", "-c", _FIELD.sub(lambda found: values[found[1]], command))
    return ("sh", "-c", _by_position(command), "sh", values["job"], values["name"])


def _by_position(command: str) -> str:
    """The shell gets the names as arguments, so that it never parses them, whichever quotes a field stands in."""
    written, quote = [], ""
    for piece in re.findall(r"(?<![${])\{(?:job|name)\}|\\[^'{]|.", command, re.DOTALL):
        if piece in ("{job}", "{name}"):
            piece = quote + ('"${1}"' if piece == "{job}" else '"${2}"') + quote
        elif piece in ("'", '"') and quote in ("", piece):
            quote = "" if quote else piece
        written.append(piece)
    return "".join(written)


def steps(graph: JobGraph, job: Job, settings: Settings) -> list[Arguments]:
    """To run one after another, for as long as each succeeds."""
    if job.command is None:
        message = f"The job {job.name} has no command. Give it one in the overrides file, and generate again."
        return [("sh", "-c", 'printf "%s\\n" "$0" >&2; exit 1', message)]
    gated = graph.gated_inputs(job.name) if job.gate != "off" else []
    return [*(_gate(dataset, job, settings) for dataset in gated), _exec(job, job.command, settings)]


def _gate(dataset: str, job: Job, settings: Settings) -> Arguments:
    """It stands outside the run: a job that was stopped at the gate has not failed."""
    leniency = ("--allow-unchecked",) if job.gate == "allow-unchecked" else ()
    asked = ("--dataset", dataset, "--wait", str(_GATE_WAIT_SECONDS), *leniency)
    return (settings.executable, "gate", *asked, *_ledger(settings))


def _exec(job: Job, command: Arguments, settings: Settings) -> Arguments:
    options = ("--job", job.name, *_ledger(settings))
    return (settings.executable, "exec", *options, "--", *command)


def _ledger(settings: Settings) -> Arguments:
    return ("--url", settings.url) if settings.url else ()
