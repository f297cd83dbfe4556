"""Runs in Atum's terms."""
