"""`tallystick-laws.yml`: what users say of their laws, and under `accepted`, what `accept` saw."""

import re
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import AfterValidator, Field

from tallystick_ledger import settings
from tallystick_ledger.dbt.laws.verdicts import Policy
from tallystick_ledger.settings import Names, Strict
from tallystick_ledger.store.files import write_atomically
from tallystick_schemas.fields import Allowance
from tallystick_schemas.text import decode

NAME = "tallystick-laws.yml"
VERSION = 1

_USUAL_PRODUCTION = ["prod", "production"]
_HEADER = f"""\
# The laws of this dbt project. Review changes to this file, and commit it.
# `tallystick dbt accept` rewrites the part under `accepted`, and leaves the rest to you.
version: {VERSION}

"""


def _known_version(version: int) -> int:
    if version > VERSION:
        raise ValueError(f"a newer Tallystick wrote this file, and this one reads version {VERSION}. Upgrade it")
    return version


def _says_why(reason: str) -> str:
    if not reason.strip():
        raise ValueError("give a reason, for whoever reviews this")
    return reason


Reason = Annotated[str, AfterValidator(_says_why)]


class Tolerance(Strict):
    by: Allowance
    reason: Reason


class Choices(Strict):
    amounts: Names | None = None
    tolerance: dict[str, Tolerance] = Field(default_factory=dict)
    waive: dict[str, Reason] = Field(default_factory=dict)


class Baseline(Strict):
    holds: list[str] = Field(default_factory=list)
    ignored: list[str] = Field(default_factory=list)


class LawFile(Strict):
    version: Annotated[int, AfterValidator(_known_version)] = VERSION
    production: Names | None = None
    example_keys: bool = True
    models: dict[str, Choices] = Field(default_factory=dict)
    accepted: dict[str, dict[str, Baseline]] = Field(default_factory=dict)

    def records(self, target: str) -> bool:
        """Until production is named, every target is recorded but one that borrows its baseline."""
        if self.production is not None:
            return target in self.production
        return target in self.accepted or not self.baselines(target)

    def baselines(self, target: str) -> dict[str, Baseline]:
        """A target with none of its own borrows production's. Production borrows nothing."""
        production = self.production or _USUAL_PRODUCTION
        lenders = [] if target in production else production
        return next((self.accepted[name] for name in (target, *lenders) if name in self.accepted), {})

    def choices(self, model: str) -> Choices:
        return self.models.get(model) or Choices()

    def policy(self, target: str, model: str) -> Policy:
        baseline, choices = self.baselines(target).get(model) or Baseline(), self.choices(model)
        tolerance = {law: given.by for law, given in choices.tolerance.items()}
        return Policy(frozenset(baseline.holds), frozenset(baseline.ignored), choices.waive, tolerance)


def load(path: Path) -> LawFile:
    return settings.load(path, LawFile) if path.exists() else LawFile()


def save(path: Path, accepted: dict[str, dict[str, Baseline]]) -> None:
    """The rest of the file stays as the user wrote it, comments included."""
    text = decode(path.read_bytes()).replace("\r\n", "\n") if path.exists() else _HEADER
    data = {
        target: {model: baseline.model_dump(exclude_defaults=True) for model, baseline in sorted(models.items())}
        for target, models in sorted(accepted.items())
    }
    section = yaml.safe_dump({"accepted": data}, sort_keys=False, allow_unicode=True, width=10_000)
    root = yaml.compose(text, yaml.SafeLoader)
    # A section cannot be added after a closing brace, or after the mark that ends a document.
    if (isinstance(root, yaml.MappingNode) and root.flow_style) or re.search(r"^\.\.\.", text, re.MULTILINE):
        text = yaml.safe_dump(settings.read(path).data, sort_keys=False, allow_unicode=True)
    old = re.search(r"""^["']?accepted["']? *:.*\n?(?:(?:#.*\n|\n)*[ \t].*\n?)*""", text, re.MULTILINE)
    before, after = (text[: old.start()], text[old.end() :]) if old else (text + "\n" * (not text.endswith("\n")), "")
    write_atomically(path, (before + section + after).encode(), 0o644)
