"""Runs, jobs and datasets in paths. Their names can hold any character."""

from typing import Annotated, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Depends, HTTPException, Query
from starlette.convertors import PathConvertor, register_url_convertor


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # Starlette's own stops at a line break.


register_url_convertor("text", _AnyText())

NAME = "{name:text}"

_Thing = TypeVar("_Thing")


def path(section: str, name: str, **query: str | None) -> str:
    """Browsers resolve `.` and `..` in a path however they are escaped, so those two go in the query."""
    if name in (".", ".."):
        name, query = "-", query | {"exactly": name}
    return with_query(f"/{section}/{quote(name, safe='')}", **query)


def with_query(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


async def _name(
    name: str, exactly: Annotated[str | None, Query(description="The name, where a path cannot hold it.")] = None
) -> str:
    return exactly or name


Named = Annotated[str, Depends(_name)]


def found(thing: _Thing | None, kind: str, name: str) -> _Thing:
    if thing is None:
        raise HTTPException(404, f"The ledger has no {kind} {name!r}.")
    return thing
