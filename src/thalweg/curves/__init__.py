"""Fitting a typed model to data: Levenberg-Marquardt, and a search for where to start it."""
