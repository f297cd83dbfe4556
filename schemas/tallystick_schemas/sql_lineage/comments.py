"""A comment such as `-- tallystick reads: raw.orders` adds what the SQL does not show."""

import re
from collections import defaultdict

from tallystick_schemas.sql_lineage.statements import SqlError, dialect_named
from tallystick_schemas.sql_lineage.tables import Tables, tables_of
from tallystick_schemas.suggestions import did_you_mean

_ANNOTATION = re.compile(r"(?:--|/\*|#)[ \t]*tallystick\b[ \t:.]*([\w-]+)[ \t]*[:=](.*?)(?:\*/.*)?", re.IGNORECASE)
_MEANT_AS_ONE = re.compile(r"(?:--|/\*|#)[ \t]*tallystick[ \t:.]+(job|reads?|writes?|ignore|dialect|parse)\b", re.I)
_KEYS = ["job", "reads", "writes", "ignore", "dialect", "parse"]


def script_tables(text: str, dialect: str | None = None, schema: str | None = None, prefix: str = "") -> Tables:
    """What the SQL and its comments say together. Raises SqlError."""
    said = _annotations(text)
    dialect = said["dialect"][-1] if said["dialect"] else dialect
    found = Tables() if said["parse"] else tables_of(text, dialect, schema, prefix)
    ignored = set(said["ignore"])
    return Tables(found.reads - ignored | set(said["reads"]), found.writes - ignored | set(said["writes"]))


def jobs_named(text: str) -> list[str]:
    found = (_ANNOTATION.fullmatch(line.strip()) for line in text.split("\n"))
    return [one[2].strip() for one in found if one and one[1].lower() == "job" and one[2].strip()]


def _annotations(text: str) -> dict[str, list[str]]:
    said: dict[str, list[str]] = defaultdict(list)
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not (found := _ANNOTATION.fullmatch(line)):
            if _MEANT_AS_ONE.match(line):
                raise SqlError(number, "write an annotation like `-- tallystick reads: raw.orders`")
            continue
        key, value = found[1].lower(), found[2].strip()
        try:
            said[key] += _values(key, value)
        except ValueError as error:
            raise SqlError(number, str(error).rstrip(".")) from None
        if len(set(said["job"])) > 1:
            raise SqlError(number, "a file is one job, and this names a second. Split the file")
    return said


def _values(key: str, value: str) -> list[str]:
    if key not in _KEYS:
        raise ValueError(f"the annotation {key!r} is not known.{did_you_mean(key, _KEYS)}")
    if not value or (key == "parse" and value != "no"):
        raise ValueError("`parse` takes only `no`" if key == "parse" else f"the annotation {key!r} has no value")
    if key == "dialect":
        dialect_named(value)
    return [value] if key == "job" else [name.strip() for name in value.split(",") if name.strip()]
