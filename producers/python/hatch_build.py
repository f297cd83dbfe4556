"""Takes what the SDK shares with the whole product from the repository. An sdist holds all of it already."""

import runpy
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

REPOSITORY = Path(__file__).parent.parent.parent
SCHEMAS = REPOSITORY / "schemas" / "tallystick_schemas"


class AddVersionAndExtras(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        product = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
        duckdb = f"duckdb>={runpy.run_path(str(SCHEMAS / 'extras.py'))['OLDEST']['duckdb']}"

        def needed(name: str | tuple[str, ...]) -> list[str]:
            return [package for package in product["dependencies"] if package.startswith(name)]

        metadata["version"] = product["version"]
        metadata["optional-dependencies"] = {
            "duckdb": [duckdb, *needed("chardet")],
            "kafka": needed("kafka-python"),
            "topics": [duckdb, *needed("chardet"), *needed(("kafka-python", "lz4", "python-snappy", "zstandard"))],
            "databases": [duckdb, *needed("chardet"), *product["optional-dependencies"]["databases"]],
        }


class AddSchemas(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not Path(self.root, SCHEMAS.name).exists():
            build_data["force_include"][str(SCHEMAS)] = SCHEMAS.name
