"""From a file's bytes to a model."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.settings import toml_syntax, yaml_syntax
from tallystick_ledger.settings.parsed import BadSyntax, Parsed, Place

Model = TypeVar("Model", bound=BaseModel)

_MOST_PROBLEMS = 20
_PARSERS = {
    ".yaml": yaml_syntax.parse,
    ".yml": yaml_syntax.parse,
    ".json": yaml_syntax.parse,
    ".toml": toml_syntax.parse,
}
_PLAINER = {
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values",
    "string_type": "expected text. Put it in quotes",
    "extra_forbidden": "this key is not known",
}


class SettingsError(LedgerError):
    """A line for each problem, as `FILE, line N: where: what`."""


class Document:
    def __init__(self, path: Path, parsed: Parsed) -> None:
        self.path, self._line_of = path, parsed.line_of
        self.data = {} if parsed.data is None else parsed.data

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            raise self.error(*map(self.explain, error.errors())) from None

    def explain(self, error: ErrorDetails, within: Place = ()) -> tuple[Place, str]:
        place = (*within, *error["loc"], *error.get("ctx", {}).get("place", ()))
        if error["type"] == "missing":
            return place[:-1], f"{place[-1]!r} is missing"
        return place, _PLAINER.get(error["type"]) or error["msg"].removeprefix("Value error, ")

    def error(self, *problems: tuple[Place, str]) -> SettingsError:
        """Also for what is found after validation: `raise document.error((("jobs", name), "no such job"))`."""
        found = {self._nearest(place): reason for place, reason in reversed(problems[:_MOST_PROBLEMS])}
        located = sorted((self._line_of(place), _spell(place), reason) for place, reason in found.items())
        lines = [f"{self.path}, line {line}: {where}{reason}" for line, where, reason in located]
        more = len(problems) - _MOST_PROBLEMS
        return SettingsError("\n".join(lines + [f"and {more} more"] * (more > 0)))

    def where(self, place: Place) -> str:
        return f"{self.path}, line {self._line_of(self._nearest(place))}"

    def _nearest(self, place: Iterable[str | int]) -> Place:
        """The steps that the file has. Pydantic adds others, such as the member of a union that it tried."""
        data: Any = self.data
        steps = []
        for step in place:
            if step in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
                data = data[step]
                steps.append(step)
        return tuple(steps)


def load(path: Path, model: type[Model]) -> Model:
    return read(path).validate(model)


def read(path: Path) -> Document:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    if (parse := _PARSERS.get(path.suffix.lower())) is None:
        raise SettingsError(f"{path} could be YAML or TOML. End its name in .yaml or .toml.")
    try:
        return Document(path, parse(_text(raw)))
    except BadSyntax as error:
        raise SettingsError(f"{path}, line {error.line}: {error.reason}") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply.") from None


def _text(raw: bytes) -> str:
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise BadSyntax(raw.count(b"\n", 0, error.start) + 1, "this is not UTF-8. Save the file as UTF-8") from None


def _spell(place: Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return path.removeprefix(".") + ": " if path else ""
