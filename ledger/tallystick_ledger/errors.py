"""Failures that a user can act on."""


class LedgerError(Exception):
    """Its text says what went wrong, what became of the data, and what to try next."""


class QueryError(LedgerError):
    """The query is at fault, not the ledger."""
