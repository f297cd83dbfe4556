"""Answers built from the views, for the commands and the pages alike."""
