"""The topics, and reading and writing them."""
