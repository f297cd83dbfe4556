"""Generates the JSON Schema files from the models: `python -m tallystick_schemas.json_schema FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from tallystick_schemas.entries import Entry
from tallystick_schemas.events import Event


def schemas() -> dict[str, dict[str, Any]]:
    return {
        "event.schema.json": _schema("Tallystick event", Event, "type"),
        "entry.schema.json": _schema("Tallystick entry", Entry, "entry"),
    }


def files() -> dict[str, str]:
    return {name: json.dumps(schema, indent=2, ensure_ascii=False) + "\n" for name, schema in schemas().items()}


def _schema(title: str, union: Any, tag: str) -> dict[str, Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(Annotated[union, Field(discriminator=tag)])
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    # The models default their tag for Python's sake. On the wire it is required.
    return head | {"type": "object", "required": [tag]} | adapter.json_schema()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, text in files().items():
        (folder / file_name).write_text(text, encoding="utf-8")
