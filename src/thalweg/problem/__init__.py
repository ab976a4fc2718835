"""What is to be minimised: the objective, its variables and bounds, and its derivatives."""
