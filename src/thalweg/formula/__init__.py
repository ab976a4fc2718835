"""Typed formulas: reading them, differentiating them and evaluating them."""
