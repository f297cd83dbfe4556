"""Generates the JSON Schema files from the models: `python -m tallystick_schemas.json_schema FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import Field, TypeAdapter

from tallystick_schemas import entries
from tallystick_schemas.events import Event


def schemas() -> dict[str, dict[str, Any]]:
    return {
        "event.schema.json": _schema("Tallystick event", "type", _events()),
        "entry.schema.json": _schema("Tallystick entry", "entry", _entries()),
    }


def files() -> dict[str, str]:
    return {name: json.dumps(schema, indent=2, ensure_ascii=False) + "\n" for name, schema in schemas().items()}


def _schema(title: str, tag: str, union: dict[str, Any]) -> dict[str, Any]:
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    # The models default their tag for Python's sake. On the wire it is required.
    return head | {"type": "object", "required": [tag]} | union


def _events() -> dict[str, Any]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")]).json_schema()


def _entries() -> dict[str, Any]:
    references, definitions = msgspec.json.schema_components(entries.MODELS.values())
    return {"$defs": definitions, "oneOf": list(references)}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, text in files().items():
        (folder / file_name).write_text(text, encoding="utf-8")
