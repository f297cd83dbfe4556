"""Data files on disk: measuring them, and Atum's control files beside them."""
