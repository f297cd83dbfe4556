"""Copying a ledger's folder while jobs write to it, and while a server holds it."""
