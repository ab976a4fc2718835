"""What a fitted regression predicts, and its errors."""
