"""Checking a dbt project: `laws` derives what each model must conserve, and the rest measures and records it."""
