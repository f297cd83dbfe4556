"""Measures, defined once. An engine only answers the questions in `scan`."""
