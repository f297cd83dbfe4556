"""Values as people read them. Each function gives plain text, which the templates escape."""

import re
from typing import Any

from tallystick_ledger.cli.output import cell, printable

_PLAIN_NUMBER = re.compile(r"(-?)([1-9][0-9]{0,99}|0)(\.[0-9]+)?")
_TONES = {
    "bad": "firing failing unbalanced failed lost overdue mismatched stale suspect incomplete "
    "rejected conflict failed_checks",
    "warn": "acknowledged aborted late raised_an_alert",
    "good": "balanced resolved matched",
    "busy": "running ended pending checking_reads",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}

RULES = {
    "mismatch": "Totals do not balance",
    "dataset_mismatch": "Read differs from what was written",
    "stale_read": "Read an old version",
    "missing_checkpoint": "Checkpoint never came",
    "out_of_bounds": "Out of bounds",
    "assertion_failed": "Assertion failed",
    "run_failed": "Run failed",
    "run_overdue": "Run has gone quiet",
    "run_lost": "Run was lost",
    "run_incomplete": "Events are missing",
    "missed_schedule": "Job did not start",
    "late_event": "Event came after the seal",
    "conflict": "Events conflict",
}


def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")


def figure(value: object) -> str:
    """With its thousands apart and every digit kept."""
    text = "" if value is None else str(value)
    found = _PLAIN_NUMBER.fullmatch(text)
    return f"{found[1]}{int(found[2]):,}{found[3] or ''}" if found else printable(text)


def signed(difference: str | None) -> str:
    text = figure(difference)
    return text if text[:1] in ("", "-") or not text.strip("0.") else "+" + text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(value: Any, most: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    text = printable(value) if isinstance(value, str) else cell(value)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
