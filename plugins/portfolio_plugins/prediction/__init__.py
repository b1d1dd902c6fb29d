"""Run-length prediction from a run's first steps, and dynamic restarts based on it (Horvitz et al.)."""
