"""`minimize` and its kin: a descent and the verdict under one driver, and their results."""
