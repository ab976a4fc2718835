"""The errors by which a Python function says that a point lies outside its domain."""

import numpy as np

_WORDINGS = (  # of errors that have no class of their own
    *("math ", "expected a"),  # `math`'s
    "The input matrix must be symmetric positive",  # `scipy.stats`'
    "array must not contain infs or NaNs",  # `scipy.linalg`'s, after an overflow
)


def is_domain_error(error: Exception) -> bool:
    """At a start it is the caller's to see. Anywhere else, the value is NaN."""
    if isinstance(error, np.linalg.LinAlgError | OverflowError):
        return True
    return type(error) is ValueError and str(error).startswith(_WORDINGS)
