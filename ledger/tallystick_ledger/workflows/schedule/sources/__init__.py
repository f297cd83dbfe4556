"""Where lineage comes from: the ledger, a file of edges, and SQL. Each fills in the same `Facts`."""
