"""Data that is not a frame: files and SQL databases."""
