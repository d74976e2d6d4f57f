"""Files, checksums, locations, options and progress: nothing about GPUs."""
