"""The limits on input, and the error that refuses a message."""

MIB = 1024 * 1024

EVENT_BYTES = MIB
MESSAGE_BYTES = 32 * MIB
REQUEST_BYTES = 64 * MIB
NESTING = 64
MEASURES = 1_000
DIGITS = 100
FAILURES_IN_AN_ACK = 10_000
EVENTS_IN_A_RUN = 100_000
LAST_SEQUENCE = 2**63 - 1
NAME_CHARACTERS = 2_048
GROUPS = 5_000
GROUP_COLUMNS = 32
REFERENCES = 10_000
SKETCH_BYTES = 128 * 1024
SQL_CHARACTERS = 1_000_000
SQL_TOKENS = 200_000
SQL_CHARACTERS_IN_AN_EVENT = 64 * 1024


class Invalid(ValueError):
    """A message that cannot be accepted. The text names the field and what to send instead."""


def quoted(value: object, most: int = 60) -> str:
    """Show a user's value in an error without repeating a megabyte of it."""
    text = repr(value)
    return text if len(text) <= most else text[: most - 1] + "…"
