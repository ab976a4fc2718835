"""One run without constraints: the compiled loop, its state, and the Python that serves it."""
