"""A consumer that counts for itself."""
