"""Find and read a run's past, accept a night, and remove old ones."""
