"""Workflow engines. Each module here is one, named as on the command line, and nothing else needs to know of it.

- `MODES`: the values of `by` that it can write;
- `render(workflow) -> Output`;
- `starter(server, settings) -> Sender`, if the server can trigger a job there;
- `deploy(server, workflow, output) -> list[str]`, if the output can be uploaded. It returns what it did.
"""

import pkgutil
from importlib import import_module
from types import ModuleType


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def engine(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
