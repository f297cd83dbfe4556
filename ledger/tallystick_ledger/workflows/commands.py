"""The commands that a generated task runs. Every engine takes them from here."""

import re
import shlex

from tallystick_ledger.workflows.overrides import Settings
from tallystick_ledger.workflows.schedule.model import Job, JobGraph, Source

Arguments = tuple[str, ...]

# A writer's seal may still be on its way when the engine starts the reader.
_GATE_WAIT_SECONDS = 120
_FIELD = re.compile(r"(?<![${])\{(job|name|partition)\}")
_POSITIONS = {"{job}": 1, "{name}": 2, "{partition}": 3}
_KNOWN_TO_THE_LEDGER = (Source.DECLARED, Source.OBSERVED)


def arguments(command: str | list[str] | None, job: str | None = None, partition: str = "") -> Arguments | None:
    """Text goes to a shell, and a list does not. With a job, the fields in braces are filled in, and stay text."""
    if not command or "\0" in "".join(command):
        return None
    if job is None:
        return ("sh", "-c", command) if isinstance(command, str) else tuple(command)
    values = {"job": job, "name": re.split("[:/]", job)[-1], "partition": partition}
    if isinstance(command, list):
        return tuple(_FIELD.sub(lambda found: values[found[1]], part) for part in command)
    if all(shlex.quote(values[field]) == values[field] for field in _FIELD.findall(command)):
        return ("sh", "-c", _FIELD.sub(lambda found: values[found[1]], command))
    return ("sh", "-c", _by_position(command), "sh", job, values["name"], *([partition] if partition else []))


def takes_partition(command: str | list[str] | None) -> bool:
    text = command if isinstance(command, str) else " ".join(command or ())
    return "partition" in _FIELD.findall(text) or "TALLYSTICK_PARTITION" in text


def _by_position(command: str) -> str:
    """The shell gets the names as arguments, so that it never parses them, whichever quotes a field stands in."""
    written, quote = [], ""
    for piece in re.findall(r"(?<![${])\{(?:job|name|partition)\}|\\[^'{]|.", command, re.DOTALL):
        if piece in _POSITIONS:
            piece = f'{quote}"${{{_POSITIONS[piece]}}}"{quote}'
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
    return [*(_gate(dataset, job, settings) for dataset in gated), _exec(graph, job, job.command, settings)]


def _gate(dataset: str, job: Job, settings: Settings) -> Arguments:
    """It stands outside the run: a job that was stopped at the gate has not failed."""
    leniency = ("--allow-unchecked",) if job.gate == "allow-unchecked" else ()
    asked = ("--dataset", dataset, "--wait", str(_GATE_WAIT_SECONDS), *leniency)
    return (settings.executable, "gate", *asked, *_ledger(settings))


def _exec(graph: JobGraph, job: Job, command: Arguments, settings: Settings) -> Arguments:
    skips = bool(job.if_stale) and graph.is_watched(job.name)
    # A skip rests on the ledger, so it must hear of the edges that only the operator's files give.
    told = [("--input", name) for name, source in job.inputs.items() if skips and source not in _KNOWN_TO_THE_LEDGER]
    told += [
        ("--output", name)
        for name, source in job.outputs.items()
        if name in graph.read_if_stale and source not in _KNOWN_TO_THE_LEDGER
    ]
    options = (
        "--job",
        job.name,
        *["--if-stale"] * skips,
        *(part for pair in told for part in pair),
        *_ledger(settings),
    )
    return (settings.executable, "exec", *options, "--", *command)


def _ledger(settings: Settings) -> Arguments:
    return ("--url", settings.url) if settings.url else ()
