"""Figures and their arithmetic: exact numbers, measures, the balance rule and sketches."""
