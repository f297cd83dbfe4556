"""All that users' programs can rest on, a line each. `make surface` adds what is new to surface.txt."""

import inspect
import json
import tempfile
from pathlib import Path

import click

import tallystick
from tallystick import testing
from tallystick.recording import steps
from tallystick_ledger import client
from tallystick_ledger.cli import tallystick as program
from tallystick_schemas import entries, events
from tallystick_stream.kafka.topics import Topics
from tests.support.served import serving

FILE = Path(__file__).with_name("surface.txt")


def _callable(name, function):
    """A caller can depend on an argument's name, its place, and that it may be left out."""
    yield f"python {name}"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"python {name} place {place}: {parameter.name}"
        elif parameter.kind == parameter.KEYWORD_ONLY:
            yield f"python {name} keyword {parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"python {name} optional {parameter.name}"


def _python():
    for module in (tallystick, testing, client):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        for name in (name for name in getattr(module, "__all__", own) if not name.startswith("_")):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from _callable(path, value) if inspect.isfunction(value) else [f"python {path}"]
            for member, held in vars(value).items() if inspect.isclass(value) else ():
                if member == "__init__" or not member.startswith("_"):
                    full = f"{path}.{member}"
                    yield from _callable(full, held) if inspect.isfunction(held) else [f"python {full}"]
    yield from (f"python checkpoint keyword {name}" for name in steps.Step.__annotations__)


def _commands():
    for name in program.list_commands(None):
        yield f"command {name}"
        for parameter in program.get_command(None, name).params:
            spellings = parameter.opts if isinstance(parameter, click.Option) else [f"<{parameter.name}>"]
            choices = [f"{spellings[0]} {choice}" for choice in getattr(parameter.type, "choices", ())]
            variables = [f"${parameter.envvar}"] if parameter.envvar else []
            yield from (f"command {name} {text}" for text in (*spellings, *choices, *variables))


def _served():
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch, "ledger")) as server:
        for path, methods in server.http.get("/openapi.json").json()["paths"].items():
            for method, operation in methods.items():
                yield f"route {method.upper()} {path}"
                yield from (f"route {method.upper()} {path} ?{one['name']}" for one in operation.get("parameters", ()))
        columns = "select table_name, column_name from duckdb_columns() where schema_name = 'main' and not internal"
        yield from (f"view {view}.{column}" for view, column in server.sql(columns))
        macros = "select distinct function_name from duckdb_functions() where schema_name = 'main' and not internal"
        yield from (f"macro {name}" for (name,) in server.sql(macros))


def _formats():
    for name, model in events.MODELS.items():
        for field, about in model.model_fields.items():
            yield f"event {name}.{field}"
            if not about.is_required():
                yield f"event {name}.{field} optional"
    yield from (f"entry {name}.{field}" for name, model in entries.MODELS.items() for field in model.__struct_fields__)
    topics = Topics("tallystick")
    yield from (f"topic {topic}" for topic in (topics.events, *topics.outputs.values()))


def current():
    return {json.dumps(line)[1:-1] for part in (_python, _commands, _served, _formats) for line in part()}


def promised():
    return set(FILE.read_text().splitlines()) if FILE.exists() else set()


if __name__ == "__main__":
    FILE.write_text("".join(f"{line}\n" for line in sorted(promised() | current())))
