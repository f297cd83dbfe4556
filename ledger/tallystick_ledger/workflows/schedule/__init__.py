"""Schedules from lineage.

The way through: `sources` gather facts, `drafting` and `graph` order them into jobs, `workflow` gives each its steps
and its clock, and a module of `engines` writes that out. `triggers` starts jobs from the server instead.
"""
