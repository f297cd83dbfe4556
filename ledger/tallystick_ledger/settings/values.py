"""The base of settings models, and the kinds of value that several of them have."""

import os
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from tallystick_schemas import times
from tallystick_schemas.suggestions import did_you_mean

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


def problem_at(place: Place, reason: str) -> PydanticCustomError:
    """For a validator to raise about a value further in, so that the error names that value's line."""
    return PydanticCustomError("settings", "{reason}", {"reason": reason, "place": place})


def suggest(name: str, known: list[str]) -> str:
    return did_you_mean(name, known).lstrip() or f"Choose from: {', '.join(known)}."


def fraction(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    exact = Decimal(text)
    return float(exact) if Decimal(repr(float(exact))) == exact else exact


class Strict(BaseModel):
    """A key that is not known is an error, as a misspelt setting would otherwise do nothing in silence."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _knows_every_key(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise problem_at((key,), f"this key is not known. {suggest(str(key), known)}")
        return {} if given is None else given


def _seconds(given: Any) -> Any:
    return times.seconds_in(str(given)) if isinstance(given, str | bool) else given


def _variable(found: re.Match[str]) -> str:
    if not os.environ.get(found[1]):
        raise ValueError(f"the environment variable {found[1]} is not set")
    return os.environ[found[1]]


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]
Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
"""A list, or one name alone."""
FromEnvironment = Annotated[str, AfterValidator(lambda text: re.sub(r"\$\{(\w+)\}", _variable, text))]
"""Text in which `${NAME}` stands for an environment variable, to keep secrets out of the file."""
