"""Packages that only some work needs. One that is missing or too old is named, with the command that installs it."""

import re
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

OLDEST = {"duckdb": "1.4", "pandas": "2.2", "polars": "1.34", "pyarrow": "18.0", "pyspark": "4.0"}
"""The first release of each engine that gives the right figures. `make ci-oldest` tests them."""


class MissingPackage(ImportError):
    """Its text says what needs the package, and how to install it."""


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import a module that `extra` installs. `purpose` starts the error's sentence, as in "A fingerprint"."""
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        ours = "tallystick" if find_spec("tallystick_ledger") else "tallystick-sdk"
        message = f"{purpose} needs {error.name}, which is not installed: pip install '{ours}[{extra}]'"
        raise MissingPackage(message, name=error.name) from None
    if module in OLDEST:
        refuse_if_old(module)
    return found


def refuse_if_old(module: str) -> None:
    version, oldest = import_module(module).__version__, OLDEST[module]
    if _release(version) < _release(oldest):
        message = (
            f"Tallystick needs {module} {oldest} or later, and this is {version}: pip install '{module}>={oldest}'"
        )
        raise MissingPackage(message, name=module)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
