"""A run's checkpoints, and the events that they make."""
