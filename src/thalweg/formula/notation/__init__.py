"""Rarer notation, rewritten as the few kinds of token that the parser reads."""
