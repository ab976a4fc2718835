"""Estimates and p-values, with as many digits as they deserve."""

import math

from thalweg.display import figure


def with_error(value: float, error: float) -> str:
    """As a report has it: the error to two digits, and the value to the same place."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return figure(value, 6)
    place = math.floor(math.log10(float(f"{error:.2g}"))) - 1  # of the last digit
    if -8 <= place <= 5:
        return " ± ".join(f"{round(n, -place) + 0.0:.{max(-place, 0)}f}" for n in (value, error))
    power = math.floor(math.log10(max(abs(value), error)))
    both = (f"{n / 10.0**power:.{max(power - place, 0)}f}" for n in (value, error))
    return f"({' ± '.join(both)})e{power}"


def digits_for(value: float, error: float) -> int:
    """Six, or as many as show three of the error's."""
    ratio = abs(value) / error if error > 0 else 0
    return min(max(6, int(math.log10(ratio)) + 3), 15) if 1 < ratio < math.inf else 6


def chance(p: float) -> str:
    return "<1e-300" if p < 1e-300 else figure(p, 2)
