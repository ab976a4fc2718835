"""From Python to machine code: the compilers, their disk cache, and threads."""

from thalweg.native import fingerprints as fingerprints  # first, to see the package as imported
