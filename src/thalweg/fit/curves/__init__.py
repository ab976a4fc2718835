"""Predictors that are typed formulas or Python functions: `fit`."""
