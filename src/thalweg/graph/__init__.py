"""Arithmetic as a graph: its operations, derivatives and machine code."""
