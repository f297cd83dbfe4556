"""Numbers as people write them: with separators of thousands, currency signs and brackets."""

import re

from tallystick.errors import SourceError
from tallystick.measuring.names import Measure
from tallystick.measuring.row_sql import literal
from tallystick.measuring.scan import Later
from tallystick.measuring.totals import NUMBER
from tallystick.sources.files import untyped
from tallystick.sources.files.options import Note, Options
from tallystick.sources.files.scan import FileScan

_SPACES = r"\s\x{a0}\x{202f}\x{2009}"
_DRESSING = rf"[{_SPACES}'’\p{{Sc}}]"  # noqa: RUF001
_DIGIT = r"[\p{Nd}.,\x{ff0c}\x{ff0e}]"
_DRESSED = rf"(?:{_DRESSING}|[(+\-\x{{2212}}=\x22])*{_DIGIT}(?:{_DIGIT}|{_DRESSING})*(?:{_DRESSING}|[)%\-\x22])*"
# Such as USD 3.25, R$3,25, 3,25 kr and 3.25CR.
_WITH_UNIT = rf"[\s(\-]*(?:\p{{L}}{{1,3}}\.?{_DRESSING}+|[A-Z]{{3}})?{_DRESSED}(?:\p{{L}}{{1,3}}\.?\s*)?"


def undressed(sql: str, mark: str) -> str:
    """Only a well-formed number is rewritten, so that the wrong mark is an error and never a wrong total."""
    thousands = re.escape("." if mark == "," else ",")
    bare = f"replace(regexp_replace({sql}, {literal(_DRESSING)}, '', 'g'), chr(8722), '-')"
    signed = rf"regexp_replace({bare}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
    whole = rf"(?:[0-9]{{1,3}}(?:{thousands}[0-9]{{2,3}})*{thousands}[0-9]{{3}}|[0-9]*)"
    well_formed = rf"[+-]?{whole}(?:{re.escape(mark)}[0-9]*)?(?:[eE][+-]?[0-9]+)?"
    plain = f"replace(replace({signed}, {literal(thousands[-1])}, ''), ',', '.')"
    # A dot is a plain number's mark, so where the mark is a comma, a stray dot must stop looking plain.
    kept = f"replace({sql}, '.', '.' || chr(8201))" if mark == "," else sql
    is_number = f"regexp_full_match({signed}, {literal(well_formed)}) AND regexp_matches({sql}, '[0-9]')"
    looks_plain = f"regexp_full_match(trim({sql}), {literal(NUMBER)})"
    return f"(CASE WHEN {is_number} THEN {plain} WHEN {looks_plain} THEN {kept} ELSE {sql} END)"


def dots_may_be_thousands(scan: FileScan, measure: Measure) -> Later[bool]:
    sql = scan.column(measure.columns[0]).data + "::VARCHAR"
    dotted = scan.count_where(f"contains({sql}, '.')")
    grouped = scan.count_where(rf"regexp_full_match({sql}, '-?[1-9][0-9]{{0,2}}\.[0-9]{{3}}')")
    return lambda: 0 < dotted() == grouped()


def question_left_out(scan: FileScan, measure: Measure, count: int, options: Options, note: Note) -> None:
    """Words among numbers are left out, as Atum does. An amount in another spelling must not be."""
    sql = scan.column(measure.columns[0]).data

    def fits(pattern: str) -> str:
        return f"regexp_full_match({sql}, {literal(pattern)})"

    floats = f"|{untyped.NAN}|-?{untyped.INFINITY}" if scan.spells_floats else ""
    is_odd = "NOT " + fits(rf"\s*(?:{NUMBER})?\s*{floats}")
    is_amount = rf"{is_odd} AND {fits(_WITH_UNIT)} AND regexp_matches({sql}, '\p{{Nd}}')"
    ((example, amount, has_unit, words, numbers),) = scan.relation.aggregate(
        f"min({sql}) FILTER ({is_odd}), min({sql}) FILTER ({is_amount}), "
        f"NOT arg_min({fits(_DRESSED)}, {sql}) FILTER ({is_amount}), "
        f"count(*) FILTER ({is_odd} AND NOT {fits(untyped.NULL_WORDS)}), "
        f"count(*) FILTER (NOT ({is_odd}) AND trim({sql}) <> '')"
    ).fetchall()
    shown = repr((amount or example or "")[:40])
    if amount is not None and not options.as_atum:
        advice = "Pass --decimal , or --decimal . to say which is its decimal mark."
        advice = "Mend the value, or name it with --null." if options.decimal or has_unit else advice
        raise SourceError(f"Cannot measure {measure.name}: {shown} is not a plain number. {advice}")
    if words and not numbers and not options.as_atum:
        raise SourceError(f"Cannot measure {measure.name}: the column holds no numbers, only text such as {shown}.")
    note(
        f"{measure.name} leaves out {count:,} value(s) that are not numbers, such as {shown}, so a check of it is "
        "unchecked. If they mean null, name them with --null."
    )
