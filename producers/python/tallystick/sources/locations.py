"""What a user types to name a table. A password in it is never shown or stored."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from tallystick.errors import SourceError

_URL = re.compile(r"(?s).*://|[A-Za-z][\w+]+:.*@")
_PART = re.compile(r'"((?:[^"]|"")*)"(?=\.|$)|`((?:[^`]|``)*)`(?=\.|$)|([^.]+)')
_SECRET = re.compile("(?i)pass|pwd|secret|token|key|credential|odbc_connect")
_EXAMPLE = "postgresql://user@host/db#schema.table"


class Url(NamedTuple):
    """A table in a database, or a topic."""

    parts: SplitResult

    @classmethod
    def of(cls, text: str) -> "Url":
        """The errors repeat nothing of the text, as there is no telling which part of it is the password."""
        unclear = SourceError(
            f"A URL cannot be read. Write it like {_EXAMPLE}. In a password or a name, write @ as %40, # as %23, "
            "/ as %2F and ? as %3F."
        )
        try:
            parts = urlsplit(text)
            _ = parts.port if "," not in parts.netloc else None  # PostgreSQL takes several hosts.
        except ValueError:
            raise unclear from None
        after_host = text.partition("://")[2][len(parts.netloc) :]
        if not re.match(r"[A-Za-z][\w+]*://", text) or (":" in parts.netloc and re.search("@.*[/#]", after_host)):
            raise unclear
        if ":" in parts.netloc and "@" in after_host and not (parts.path and parts.fragment):
            raise unclear
        return cls(parts)

    @property
    def scheme(self) -> str:
        return self.parts.scheme

    @property
    def address(self) -> str:
        """All but the table, with its password. It is for the driver alone."""
        query = f"?{self.parts.query}" if self.parts.query else ""
        return f"{self.scheme}://{self.parts.netloc}{self.parts.path}{query}"

    @property
    def options(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query.replace("+", "%2B")))

    @property
    def table(self) -> tuple[str, ...]:
        """A dot separates a schema, unless it is in double quotes or backticks."""
        found = _PART.findall(unquote(self.parts.fragment))
        if not found:
            raise SourceError(f"{self} names no table. Add it after a #, as in {_EXAMPLE}.")
        return tuple(double.replace('""', '"') + back.replace("``", "`") + bare for double, back, bare in found)

    @property
    def file(self) -> Path:
        """Three slashes start a relative path and four an absolute one. Three do for either if only one exists."""
        typed = unquote(self.parts.netloc + self.parts.path)
        found = [path for path in (Path(typed.removeprefix("/")), Path(typed)) if path.is_file()]
        if not found:
            raise SourceError(f"There is no database file for {self}. Write it like {self.scheme}:///shop.db#orders.")
        return found[0].resolve()

    def hiding(self, text: str) -> str:
        """A driver's message, without the secrets that this URL holds."""
        options = (pair.partition("=") for pair in self.parts.query.split("&"))
        typed = {self.parts.password or "", *(value for name, _, value in options if _SECRET.search(name))} - {""}
        for secret in sorted({*typed, *map(unquote, typed)}, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def __str__(self) -> str:
        table = f"#{self.parts.fragment}" if self.parts.fragment else ""
        return f"{self.scheme}://{self.parts.netloc.rpartition('@')[2]}{self.parts.path}{table}"

    def __repr__(self) -> str:
        return repr(str(self))


class Lake(NamedTuple):
    """A Delta or Iceberg table."""

    kind: str
    path: Path
    version: int | None

    def __str__(self) -> str:
        return f"{self.path}" + ("" if self.version is None else f"#{self.version}")


Location = Url | Lake | str
"""Plain text is a file, a folder or a glob."""


def location_of(given: "str | os.PathLike[str]") -> Location:
    text = os.fspath(given)
    if os.path.lexists(text):
        return _lake(Path(text), None) or text
    if _URL.match(text):
        return Url.of(text)
    pinned = re.fullmatch(r"(?s)(.+)#(?:(?:version|snapshot)=)?(-?[0-9]+)", text)
    return (pinned and _lake(Path(pinned[1]), int(pinned[2]))) or text


def _lake(path: Path, version: int | None) -> Lake | None:
    if (path / "_delta_log").is_dir():
        return Lake("delta", path, version)
    if any(path.glob("metadata/*.metadata.json")) or path.name.endswith(".metadata.json"):
        return Lake("iceberg", path, version)
    return None
