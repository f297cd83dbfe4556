"""Tallystick's contract: events, entries, measure arithmetic, the balance rule and the dialects.

Nothing is imported here, so that a job can use the balance rule without loading pydantic.
"""
