"""From a file's bytes to a model."""

import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.settings import yaml_syntax
from tallystick_ledger.settings.values import Place, fraction
from tallystick_schemas.text import decode

Model = TypeVar("Model", bound=BaseModel)

_MOST_PROBLEMS = 20
_PLAINER = {
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values",
    "string_type": "expected text. Put it in quotes",
    "extra_forbidden": "this key is not known",
}


class SettingsError(LedgerError):
    """A line for each problem, as `FILE, line N: where: what`. TOML's parser gives no lines for values."""


class Document:
    def __init__(self, path: Path, data: Any, line_of: Callable[[Place], int] = lambda place: 0) -> None:
        self.path, self._line_of = path, line_of
        self.data = {} if data is None else data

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
        places = sorted(found, key=lambda place: (self._line_of(place), _spell(place)))
        lines = [f"{self.where(place)}: {_spell(place)}{found[place]}" for place in places]
        if len(problems) > _MOST_PROBLEMS:
            lines.append(f"and {len(problems) - _MOST_PROBLEMS} more")
        return SettingsError("\n".join(lines))

    def where(self, place: Place) -> str:
        line = self._line_of(self._nearest(place))
        return f"{self.path}, line {line}" if line else str(self.path)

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
        text = decode(path.read_bytes())
        if path.suffix.lower() == ".toml":
            return Document(path, tomllib.loads(text, parse_float=fraction))
        if path.suffix.lower() in (".yaml", ".yml", ".json"):
            return Document(path, *yaml_syntax.parse(text))
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise SettingsError(f"{path} cannot be read as text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: this is not TOML: {error}") from None
    except yaml_syntax.BadYaml as error:
        raise SettingsError(f"{path}, {error}") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply.") from None
    raise SettingsError(f"{path} could be YAML or TOML. End its name in .yaml or .toml.")


def _spell(place: Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return path.removeprefix(".") + ": " if path else ""
