"""Work that goes on beside the routes for as long as the server runs. Each module here is one such piece, and has:

- `OPTIONS`: the click options that it adds to `serve`;
- `running(services, options)`: a context manager that starts it and stops it. `options` holds every option's value.

`serve --help` imports these modules, so they import what is heavy inside `running`.
"""

import pkgutil
from importlib import import_module
from types import ModuleType


def modules() -> list[ModuleType]:
    return [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
