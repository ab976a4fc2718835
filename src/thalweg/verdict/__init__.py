"""Whether a point is a local minimum: the evidence, and the table that decides on it."""
