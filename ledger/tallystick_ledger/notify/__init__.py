"""Telling people and programs about alerts and seals. It follows the ledger's entries, and is no part of the fold."""
