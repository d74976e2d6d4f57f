"""The statistics that judge timings. Only ``noise``, ``baseline`` and ``judge`` import NumPy."""
