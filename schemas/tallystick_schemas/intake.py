"""From one message in any dialect to valid events, or to the reason why not. Pure, and the same on every way in."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from hashlib import sha256
from typing import Generic, TypeVar

from msgspec import Struct
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tallystick_schemas import attachments, canonical, dialects, limits, ordinary, sql_lineage
from tallystick_schemas.dialects import Document
from tallystick_schemas.events import MODELS, SCHEMA_VERSION, Checkpoint, Event, Heartbeat, Job, advice
from tallystick_schemas.limits import MIB, Invalid, quoted

_SAFE_TO_PARSE_BYTES = 2 * limits.EVENT_BYTES
_MOST_VALUES = 4_000_000


E = TypeVar("E", covariant=True)


class Parsed(Struct, Generic[E], frozen=True, gc=False):
    event: E
    hash: bytes
    body: str
    message: str | None = None
    """The message in another dialect, kept with the first event that it gave."""


class Accepted(Struct, Generic[E], frozen=True, gc=False):
    events: list[Parsed[E]]
    warnings: list[str]
    attachments: dict[str, str] | None = None
    """The parts that were cut out of the message, by digest."""


class Rejected(Struct, frozen=True, gc=False):
    reason: str
    run: str | None = None


def read(message: bytes) -> Accepted[Event] | Rejected:
    """A message is accepted or rejected whole."""
    return _read(message, _as_model)


def read_quickly(message: bytes) -> Parsed[ordinary.Event] | Accepted[Event | ordinary.Event] | Rejected:
    """As `read`, but an ordinary event comes as a struct, and alone if it is all that there is to say."""
    if found := ordinary.from_message(message):
        return Parsed(found[0], sha256(found[1]).digest(), message.decode())
    return _read(message, _as_struct_or_model)


def _read(message: bytes, validate: Callable[[Document, bytes, list[str]], E]) -> Accepted[E] | Rejected:
    document = None
    try:
        if len(message) > _SAFE_TO_PARSE_BYTES:
            _refuse_unparsed(message)
        document, form = canonical.loads(message)
        if not isinstance(document, dict):
            raise Invalid(f"an event is a JSON object with a type, not {quoted(document)}")
        dialect = dialects.recognise(document)
        if dialect is not None:
            return _translated(dialect, document, message, form, validate)
        if len(message) > limits.EVENT_BYTES:
            raise Invalid(_too_big("event", len(message), limits.EVENT_BYTES))
        warnings: list[str] = []
        return Accepted([Parsed(validate(document, form, warnings), sha256(form).digest(), message.decode())], warnings)
    except Invalid as error:
        run = document.get("run") if isinstance(document, dict) else None
        return Rejected(str(error), run[: limits.NAME_CHARACTERS] if isinstance(run, str) else None)


def _refuse_unparsed(message: bytes) -> None:
    """Parsing takes up to thirty times a message's size in memory, so what is sure to be refused is not parsed."""
    if len(message) > limits.MESSAGE_BYTES:
        raise Invalid(_too_big("message", len(message), limits.MESSAGE_BYTES))
    if b'"eventTime"' not in message:  # Only OpenLineage events may be this large.
        raise Invalid(_too_big("event", len(message), limits.EVENT_BYTES))
    if sum(map(message.count, b",[{")) > _MOST_VALUES:
        raise Invalid(f"the message has more than {_MOST_VALUES:,} commas and brackets, which is the limit; send less")


def _translated(
    dialect: dialects.Dialect,
    document: Document,
    message: bytes,
    form: bytes,
    validate: Callable[[Document, bytes, list[str]], E],
) -> Accepted[E]:
    if len(message) > dialect.most_bytes:
        raise Invalid(_too_big(f"{dialect.name} message", len(message), dialect.most_bytes))
    warnings: list[str] = []
    found: list[Parsed[E]] = []
    kept, parts = attachments.cut(message, dialect.parts(message)) if dialect.parts else (message.decode(), None)
    try:
        for native in dialect.translate(document, sha256(form).digest(), warnings):
            body = canonical.canonical(native)
            if len(body) > limits.EVENT_BYTES:
                raise Invalid(_too_big("event", len(body), limits.EVENT_BYTES))
            event = validate(native, body, warnings)
            found.append(Parsed(event, sha256(body).digest(), body.decode(), None if found else kept))
    except Invalid as error:
        raise Invalid(f"{dialect.name}: {error}") from None
    return Accepted(found, warnings, parts)


def _too_big(what: str, size: int, most: int) -> str:
    return f"the {what} is {size:,} bytes and the limit is {most // MIB} MiB; send less in it"


def _as_struct_or_model(document: Document, form: bytes, warnings: list[str]) -> Event | ordinary.Event:
    return ordinary.from_document(document, form) or _as_model(document, form, warnings)


def _as_model(document: Document, form: bytes, warnings: list[str]) -> Event:
    kind = document.get("type")
    model = MODELS.get(kind) if isinstance(kind, str) else None
    if model is None:
        raise Invalid(_explain_type(document))
    try:
        event: Event = model.__pydantic_validator__.validate_python(document)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        raise Invalid("; ".join(_explain(problem, document) for problem in problems[:3])) from None
    if event.__pydantic_extra__:
        unknown = [name for name in event.__pydantic_extra__ if not name.startswith("x_")]
        warnings.extend(_unknown_field(event.type, name[:80]) for name in unknown[:10])
    if isinstance(event, Checkpoint):
        warnings += advice(event)
    elif isinstance(event, Heartbeat) and event.seq is not None:
        warnings.append("seq: a heartbeat is not stored, so a seq spent on it leaves a gap; leave it out")
    elif isinstance(event, Job) and (problem := sql_lineage.of_job(event).problem):
        warnings.append(
            f"sql: {problem}, so it gives no lineage; give inputs and outputs, or add a line such as "
            "`-- tallystick dialect: postgres`"
        )
    return event


def _explain_type(document: Document) -> str:
    kind, choices = document.get("type"), ", ".join(MODELS)
    if kind is None:
        return f"type: is required; it is one of {choices}"
    return _newer(document) or f"type: {quoted(kind)} is not one of {choices}"


def _newer(document: Document) -> str | None:
    version = document.get("schema_version")
    if isinstance(version, int) and version > SCHEMA_VERSION:
        return f"schema_version: {version} is newer than this release reads ({SCHEMA_VERSION}); upgrade Tallystick"
    return None


def _explain(problem: ErrorDetails, document: Document) -> str:
    # pydantic puts the name of a union's member in the path, which means nothing to a sender.
    steps = [str(step)[:80] for step in problem["loc"] if step not in ("constrained-str", "str", "DatasetRef")]
    field = ".".join(steps)
    if field == "schema_version" and (newer := _newer(document)):
        return newer
    match problem["type"]:
        case "missing":
            near = get_close_matches(steps[-1], [name[:80] for name in list(document)[:100]], n=1, cutoff=0.75)
            cause = "is required" + (f" (the event has {near[0]!r})" if near else "")
        case "value_error":
            cause = problem["msg"].removeprefix("Value error, ")
        case "string_pattern_mismatch":
            cause = "holds a NUL character; remove it"
        case _:
            shown = "null" if problem["input"] is None else quoted(problem["input"])
            cause = f"{problem['msg'].removeprefix('Input ')}, not {shown}"
    return f"{field}: {cause}" if field else cause


@lru_cache(maxsize=1024)
def _unknown_field(kind: str, name: str) -> str:
    nearest = get_close_matches(name.lower(), MODELS[kind].model_fields, n=1, cutoff=0)[0]
    return (
        f"{name}: not a field of {kind} events, so it is kept and has no effect. "
        f"The nearest field is {nearest!r}; start your own fields with x_"
    )
