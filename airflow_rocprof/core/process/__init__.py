"""Find a build's programs, and run them so that none outlives its task."""
