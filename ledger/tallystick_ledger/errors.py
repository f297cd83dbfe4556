"""Failures that a user can act on."""


class LedgerError(Exception):
    """Its text says what went wrong, what became of the data, and what to try next."""


class StateLost(LedgerError):
    """The entries can be read, but nothing new can be folded until `tallystick rebuild` has made the state again."""


class QueryError(LedgerError):
    """The query is at fault, not the ledger."""
