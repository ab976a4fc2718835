"""What is fitted: a formula, a function that was traced, or one that can only be called."""
