"""Evidence that the ledger's past has not changed: the logs, their signed heads, and the packs for auditors."""
