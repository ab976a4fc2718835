"""The one test of whether a fit has arrived.

It is put to Newton's decrement gᵀH⁻¹g, with the gradient of all rows and a curvature that is no
more than theirs. That is the deviance still to gain, and the squared way left in standard errors.
"""

from thalweg.native.kernels import compiled

_TOLERANCE = 1e-6  # standard errors, in root mean square over the parameters
ROUNDING = 1e-15  # of the terms that make up a prediction
TINY = 1e-300  # keeps a divisor or a logarithm's argument from zero, and changes nothing else


@compiled
def has_converged(decrement: float, deviance: float, rows: int, count: int, terms: float) -> bool:
    """`terms` is the norm of the predictions, were none of their terms to cancel."""
    return decrement <= _TOLERANCE**2 * count * deviance / rows + (ROUNDING * terms) ** 2
