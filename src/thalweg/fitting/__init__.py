"""Fitting data: regression and curves, and what can be said of their parameters."""
