"""Text that would parse, but not as it was meant."""
