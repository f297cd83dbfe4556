"""Geometry for the diagrams and charts. Pure: the templates turn it into SVG."""
