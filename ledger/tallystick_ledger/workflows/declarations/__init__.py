"""Jobs and datasets as a team declares them in a file, and the events that make the ledger say the same."""
