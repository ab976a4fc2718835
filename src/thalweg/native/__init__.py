"""From Python to machine code: the compilers, their disk cache, and threads."""
