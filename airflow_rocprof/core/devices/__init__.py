"""Find devices, and lease them one job at a time."""
