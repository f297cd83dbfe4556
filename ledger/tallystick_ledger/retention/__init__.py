"""Taking things out of a ledger: dropping old runs, and erasing a run's text, so that `verify` still passes."""
