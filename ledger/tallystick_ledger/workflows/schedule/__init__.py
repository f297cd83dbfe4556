"""Schedules from lineage.

    overrides = overrides.Overrides.load(path)              # None gives the defaults
    graph = sources.ledger.graph_of(ledger, overrides)      # a model.JobGraph
    for job in graph.jobs.values(): ...                     # writers first, each with its inputs, outputs and command

The way through: `sources` gather facts, `drafting` and `graph` order them into jobs, `workflow` gives each its steps
and its clock, and a module of `engines` writes that out. `triggers` starts jobs from the server instead.
"""
