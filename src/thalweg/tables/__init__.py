"""From files and frames to named columns of numbers."""
