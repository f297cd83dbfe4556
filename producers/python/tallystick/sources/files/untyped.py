"""CSV and JSON lines hold only text. A column is read as the job that loads the file would read it.

Each value has a shape, and the shapes in a column decide its type, unless the user names one.
"""

from collections.abc import Set
from typing import Literal, NamedTuple

from tallystick.measuring import row_sql
from tallystick.measuring.row_sql import literal
from tallystick.measuring.totals import NUMBER
from tallystick_schemas.figures.row_hashes import FLOAT_DIGITS

Type = Literal["text", "decimal", "float", "float32", "boolean", "date", "timestamp", "time", "bytes"]

NAN = "NaN|nan"
INFINITY = "(?:inf|Infinity)"
NULL_WORDS = r"(?i)\s*(null|none|nan|n/?a|#n/a|\\n|-)?\s*"

_PLAIN = r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SECONDS = r":[0-9]{2}(?:\.[0-9]{1,9})?"
_ZONE = r"(?:Z|[-+][0-9]{2}(?::?[0-9]{2}(?::[0-9]{2})?)?)"
_HEX = r"\\x(?:[0-9a-f]{2})*"
_DIGITS_OF_A_FLOAT = 17

WHOLE_NUMBERS = frozenset({"whole", "long whole"})
NUMBERS = WHOLE_NUMBERS | {"fraction", "fraction like a float's", "long fraction", "exponent", "nan", "infinity"}
_OTHER_TYPES: dict[Type, set[str]] = {
    "boolean": {"boolean"},
    "date": {"date"},
    "timestamp": {"date", "timestamp"},
    "time": {"time"},
    "bytes": {"bytes"},
}
_WORDS: dict[Type, str] = {
    "decimal": "numbers",
    "float": "numbers",
    "boolean": "booleans",
    "date": "dates",
    "timestamp": "times",
    "time": "times of day",
}


class Typed(NamedTuple):
    """A column of text, and what it is taken for."""

    text: str
    """Its SQL, with numbers in their plain spelling."""
    type: Type
    shapes: Set[str] = frozenset()

    @property
    def word(self) -> str:
        return _WORDS.get(self.type, self.type)

    def field(self) -> str:
        """Its part of a row's text. It is null for a null, and equal for equal values."""
        if self.type == "decimal":
            return _decimal_field(self.text)
        form = "float" if self.type == "float32" else self.type
        return row_sql.field(value(self.text, self.type), form)

    def key(self) -> str:
        """Its value, as the key of a group."""
        return f"({self.field()})" if self.type == "decimal" else value(self.text, self.type)


def shape(text: str, number: str) -> str:
    """The SQL of a value's shape. `number` is the value without separators."""

    def fits(sql: str, pattern: str) -> str:
        return f"regexp_full_match({sql}, {literal(pattern)})"

    digits = f"strlen(trim(replace({number}, '.', ''), '-0'))"
    plain = (
        f"CASE WHEN NOT contains({number}, '.') "
        f"THEN if(strlen(ltrim({number}, '-')) <= {FLOAT_DIGITS}, 'whole', 'long whole') "
        f"WHEN strlen({number}) <= {FLOAT_DIGITS} OR {digits} <= {FLOAT_DIGITS} THEN 'fraction' "
        f"WHEN {digits} <= {_DIGITS_OF_A_FLOAT} THEN 'fraction like a float''s' ELSE 'long fraction' END"
    )
    moment = f"{_DAY}[ T][0-9]{{2}}:[0-9]{{2}}(?:{_SECONDS})?{_ZONE}?"
    tests = {
        "exponent": fits(number, _PLAIN + "[eE][-+]?[0-9]+"),
        "nan": fits(text, NAN),
        "infinity": fits(text, f"-?{INFINITY}"),
        "boolean": fits(text, "[tf]|(?i:true|false)"),
        "date": f"{fits(text, _DAY)} AND {value(text, 'date')} IS NOT NULL",
        "timestamp": f"{fits(text, moment)} AND {value(text, 'timestamp')} IS NOT NULL",
        "time": fits(text, f"(?:[01][0-9]|2[0-3]):[0-5][0-9]{_SECONDS}") + f" AND {value(text, 'time')} IS NOT NULL",
        "bytes": fits(text, _HEX),
        "code": fits(number, rf"\s*{NUMBER}\s*"),
        "blank": fits(text, r"\s+"),
        "null word": fits(text, NULL_WORDS),
    }
    others = " ".join(f"WHEN {test} THEN '{name}'" for name, test in tests.items())
    return (
        f"CASE WHEN {text} IS NULL THEN 'null' WHEN {text} = '' THEN 'empty' "
        f"WHEN {fits(number, _PLAIN)} THEN {plain} {others} ELSE 'word' END"
    )


def type_of(shapes: Set[str]) -> Type:
    """A number with a zero in front, such as 007, is a code, so it leaves its column text."""
    shapes = shapes - {"null"}
    if shapes and shapes <= NUMBERS:
        is_exact = "long fraction" in shapes or ("long whole" in shapes and "exponent" not in shapes)
        return "decimal" if is_exact else "float"
    return next((name for name, allowed in _OTHER_TYPES.items() if shapes and shapes <= allowed), "text")


def value(text: str, type: Type) -> str:
    """The SQL of the value, or of null if the text is no such value. A decimal stays text, to keep every digit."""
    match type:
        case "decimal":
            return f"if(regexp_full_match({text}, '{NUMBER}|{NAN}|-?{INFINITY}'), {text}, NULL)"
        case "float":
            return f"try_cast({text} AS DOUBLE)"
        case "float32":
            return f"try_cast({text} AS FLOAT)"
        case "boolean" | "date" | "time":
            return f"try_cast({text} AS {type})"
        case "timestamp":
            zoned = f"try_cast({text} AS TIMESTAMPTZ) AT TIME ZONE 'UTC'"
            return f"if(regexp_matches({text}, ':.*[-+Z]'), {zoned}, try_cast({text} AS TIMESTAMP))"
        case "bytes":
            return f"if(regexp_full_match({text}, '{_HEX}'), try(unhex({text}[3:])), try_cast({text} AS BLOB))"
    return text


def _decimal_field(number: str) -> str:
    """Java and Python print a small decimal with an exponent."""
    bare = rf"regexp_replace({number}, '^(?:\+|(-))?0*([0-9])', '\1\2')"
    bare = rf"regexp_replace({bare}, '^(?:\+|(-))?\.', '\10.')"
    bare = f"if(contains({number}, '.'), rtrim(rtrim({bare}, '0'), '.'), {bare})"
    double = value(number, "float")
    small = row_sql.field(f"try_cast({number} AS DECIMAL(38, 37))", "decimal")
    return (
        f"CASE WHEN NOT regexp_matches({number}, '[a-zA-Z]') THEN if({bare} = '-0', '0', {bare}) "
        f"WHEN abs({double}) < 1 THEN {small} ELSE {row_sql.field(double, 'float')} END"
    )
