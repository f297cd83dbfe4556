"""The web pages. They are rendered here, work without scripts, and ask nothing of any other site."""
