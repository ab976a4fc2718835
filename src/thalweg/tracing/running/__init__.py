"""A finished trace at work: its interpreter, and machine code for its loops."""
