"""Which records differ: between two checkpoints, or between two versions of a partition."""
