"""What a fit of curves returns, and its errors."""
