"""Going downhill, and judging where it ended."""
