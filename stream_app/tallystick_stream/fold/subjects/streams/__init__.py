"""Streams: spans of positions in lanes, judged wherever the source and a reader end together."""
