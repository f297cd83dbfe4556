"""The pages' words for rules, and the colour of each state."""

import re
from typing import Any

from tallystick_ledger.formatting import cell
from tallystick_ledger.formatting import printable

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


