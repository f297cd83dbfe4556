"""Connections to databases. Each only reads, and imports its driver when it is first used."""
