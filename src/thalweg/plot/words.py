"""Formulas as the titles and labels of pictures."""

from thalweg.formula.formula import Formula
from thalweg.formula.notation.pasted import is_latex


def in_plain_text(formula: Formula) -> str:
    """As it was typed, unless that was LaTeX, which pictures do not typeset."""
    return formula.plain_text().replace("**", "^") if is_latex(text := str(formula)) else text
