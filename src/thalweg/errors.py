"""The error and the warning that the package raises."""


class InputError(ValueError):
    """Input that cannot be used. It is raised before anything is changed."""


class ConvergenceWarning(UserWarning):
    """A run ended without reaching a minimum."""
