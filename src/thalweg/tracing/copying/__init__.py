"""A copy of the user's function, which sees substitutes for what stand-ins cannot intercept."""
