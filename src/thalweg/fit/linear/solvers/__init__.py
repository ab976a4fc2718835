"""The ways from a regression's loss to its coefficients."""
