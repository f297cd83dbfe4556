"""Frames that remember which checkpoint they came from."""
