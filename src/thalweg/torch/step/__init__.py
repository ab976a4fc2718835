"""A step: which tensors it takes, what it works out once, and its checks."""
