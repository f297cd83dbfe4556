"""From a script to its parsed statements, at a cost that follows its length."""

import logging
import re
from collections.abc import Callable, Iterator

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from tallystick_schemas import limits

# sqlglot logs each statement that it gives up on. Those are reported from here, with their line.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

TRANSACT = ("tsql", "fabric")

# The parser tries one reading after another, which for some nestings doubles the work at each level.
_STEPS_FOR_A_TOKEN, _SPARE_STEPS = 4, 5_000
_BATCH_END = re.compile(r"^[ \t]*go[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)
_NAME = r"""((?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w$#@.-])++)"""
_TEXT = r"('(?:[^'\\]|''|\\.)*+')"


class SqlError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


class Unknown(Exception):
    """The statement parses, but its datasets cannot be told."""


def dialect_named(name: str | None) -> Dialect:
    """Raises ValueError, with the nearest name."""
    aliases = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "mariadb": "mysql"}
    return Dialect.get_or_raise(aliases.get((name or "").lower(), (name or "").lower()))


def name_of(dialect: Dialect) -> str:
    return type(dialect).__name__.lower()


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile(words.replace(" ", r"\s++"), re.IGNORECASE | re.DOTALL)


def _renames(found: re.Match[str]) -> str:
    pairs = (re.sub(r"\sto\s", " rename to ", pair, count=1, flags=re.IGNORECASE) for pair in found[1].split(","))
    return ";".join(f"alter table {pair}" for pair in pairs)


def _unload(found: re.Match[str]) -> str:
    query = re.sub(r"''|\\'", "'", found[1][1:-1])
    return f"insert overwrite directory {found[2]} {query}"


# What may stand before a statement with no semicolon between them, and moves no rows.
_LEAD_IN = _pattern(
    r"(?:(?:(?:begin|end) (?:try|catch)|(?:begin|commit|rollback) tran(?:saction)?(?=\s+(?:insert|update|delete|merge"
    rf"|select|with|truncate|end)\b)|begin(?=\s+(?!tran|work|isolation|read|deferred|immediate|exclusive|distributed)\S)"
    r"|end(?=\s+(?!tran|work|if\b|loop|while)\S)|else|set (?:nocount|xact_abort|ansi_\w+|quoted_identifier) (?:on|off)"
    rf"|print n?{_TEXT}(?!\s*\+)|explain analy[sz]e(?: verbose)?)(?:\s+|$)|--[^\n]*+\s*|/\*.*?\*/\s*)++"
)
# Statements that sqlglot does not read, each with one that it does and that moves the same rows.
_RESPELLINGS: list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (_pattern(words), same)
    for words, same in (
        (r"replace (into .*)", r"insert \1"),
        (r"rename (?:table )?(.*)", _renames),
        (rf"exchange tables {_NAME} and {_NAME}.*", r"alter table \1 swap with \2"),
        (rf"alter table {_NAME} exchange partition\b.*?\swith table {_NAME}.*", r"alter table \1 swap with \2"),
        (rf"alter table {_NAME} append from {_NAME}.*", r"insert into \1 select * from \2; truncate table \2"),
        (
            rf"alter table {_NAME} switch (?:partition \d+ )?to {_NAME}(?: partition \d+)?\s*",
            r"insert into \2 select * from \1; truncate table \1",
        ),
        (rf"alter table {_NAME} attach partition {_NAME} (?:for|default)\b.*", r"insert into \1 select * from \2"),
        (rf"alter table {_NAME} update (.*)", r"update \1 set \2"),
        (rf"unload\s*\(\s*{_TEXT}\s*\)\s*to {_TEXT}.*", _unload),
        (rf"unload\s*(\(.*\))\s*to {_TEXT}.*", r"insert overwrite directory \2 select * from \1"),
        (
            rf"load data (?:local )?infile {_TEXT} (?:replace |ignore )?into table {_NAME}.*",
            r"load data inpath \1 into table \2",
        ),
        (
            rf"bulk insert {_NAME} from {_TEXT}\s*(?:with\s*\((?:[^()']|{_TEXT})*+\)\s*)?",
            r"load data inpath \2 into table \1",
        ),
        (
            rf"create (?:or replace )?(?:snapshot )?table {_NAME} (?:deep |shallow )?clone {_NAME}.*",
            r"create view \1 as select * from \2",
        ),
        (
            rf"create (?:or replace )?stream {_NAME} on (?:table|view) {_NAME}.*",
            r"create view \1 as select * from \2",
        ),
        (r"(create materialized view .*)\swith (?:no )?data\s*", r"\1"),
        (rf"refresh materialized view (?:concurrently )?{_NAME}.*", r"truncate table \1"),
    )
]


def statements(sql: str, dialect: Dialect) -> Iterator[tuple[int, exp.Expr]]:
    """Each with its line. Raises SqlError."""
    if len(sql) > limits.SQL_CHARACTERS:
        raise SqlError(1, f"the script has {len(sql):,} characters, and the limit is {limits.SQL_CHARACTERS:,}")
    if name_of(dialect) in TRANSACT:
        sql = _BATCH_END.sub(";", sql)
    for tokens, text in _split(sql, dialect):
        line, plain = tokens[0].line, _respelled(text)
        if plain == text:
            yield from ((line, statement) for statement in _parsed(tokens, sql, dialect))
            continue
        try:
            parts = [one for part, _ in _split(plain, dialect) for one in _parsed(part, plain, dialect)]
        except SqlError as error:
            raise SqlError(line, error.cause) from None
        yield from ((line, statement) for statement in parts)


def _respelled(text: str) -> str:
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    for pattern, same in _RESPELLINGS:
        if found := pattern.fullmatch(text):
            return found.expand(same) if isinstance(same, str) else same(found)
    return text


def _split(sql: str, dialect: Dialect) -> Iterator[tuple[list[Token], str]]:
    tokenizer = dialect.tokenizer()
    try:
        tokens = tokenizer.tokenize(sql)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        unread = len(sql) - len(sql[read:].lstrip())
        raise SqlError(sql.count("\n", 0, unread) + 1, "a quotation or a comment is never closed") from None
    statement: list[Token] = []
    for token in tokens:
        if token.token_type is not TokenType.SEMICOLON:
            statement.append(token)
        elif statement:
            yield statement, sql[statement[0].start : token.start]
            statement = []
    if statement:
        yield statement, sql[statement[0].start :]


def _parsed(tokens: list[Token], sql: str, dialect: Dialect) -> list[exp.Expr]:
    line = tokens[0].line
    if len(tokens) > limits.SQL_TOKENS:
        raise SqlError(
            line, f"the statement has {len(tokens):,} words and signs, and the limit is {limits.SQL_TOKENS:,}"
        )
    steps = _STEPS_FOR_A_TOKEN * len(tokens) + _SPARE_STEPS
    try:
        found = dialect.parser(max_nodes=steps).parse(tokens, sql)
    except ParseError as error:
        if "number of AST nodes" in str(error):
            raise SqlError(line, f"parsing passed the limit of {steps:,} steps for its length") from None
        first = error.errors[0] if error.errors else {}
        raise SqlError(first.get("line") or line, f"cannot be parsed near {first.get('highlight', '')!r}") from None
    except RecursionError:
        raise SqlError(line, "it is nested too deeply to be parsed") from None
    except Exception:  # On bad input the parser also raises errors that are not its own.
        raise SqlError(line, "cannot be parsed") from None
    if not any(found):
        raise SqlError(line, f"cannot be parsed near {tokens[0].text[:40]!r}")
    return [statement for statement in found if statement is not None]
