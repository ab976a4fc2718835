"""Delimited and aligned text: its dialect, and its rows in blocks."""
