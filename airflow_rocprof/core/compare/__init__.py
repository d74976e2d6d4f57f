"""The statistics that judge timings. Most modules load NumPy, so import them where they are used."""
